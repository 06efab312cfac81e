// Memory: what the process uses, beside what is planned and what is allowed.
import { bar, byId, draw, element, figure, row } from "./page.js";
import { count, counted, size } from "./units.js";

/** Only the host's memory is measured. @param {any} account @param {number} resident */
function gauge({ device, unified, limit, total }, resident) {
  const used = device ? 0 : resident;
  const layer = (className, bytes) => {
    const block = element("div", { className });
    block.style.width = `${(100 * bytes) / Math.max(limit, total, used, 1)}%`;
    return block;
  };
  const swatch = (kind) => element("span", { className: `swatch ${kind}` });
  const figures = [
    ...(device ? [] : [figure(size(used), swatch("used"), " In use")]),
    figure(size(total), swatch("planned"), " Planned"),
    figure(size(limit), "Limit"),
  ];
  return element(
    "div",
    {},
    ...(device ? [element("h3", {}, unified ? `Of that, on ${device}` : device)] : []),
    element("dl", { className: "figures" }, ...figures),
    element("div", { className: "gauge" }, layer("planned", total), layer("used", used)),
  );
}

/** A table for each model, and one for the server's own parts. @param {any} account */
function partTables({ device, total, parts }) {
  const held = parts.filter((part) => part.bytes > 0).sort((a, b) => b.bytes - a.bytes);
  const models = [...new Set(held.map((part) => part.model))].sort();
  return models.flatMap((model) => {
    const title = [model ?? (models.length > 1 && "The server"), device].filter(Boolean).join(" on ");
    const own = held.filter((part) => part.model === model);
    const rows = own.map(({ name, bytes }) => row(name, bar(bytes, total), size(bytes)));
    return [element("h3", {}, title), element("table", { className: "bars" }, ...rows)];
  });
}

/** @param {any} health */
function poolText({ model, cache, memory: { plan } }) {
  if (!cache) return "";
  const { sequences, tokens, bytes } = cache.resident;
  return (
    `${model} keeps ${counted(sequences, "conversation")} in memory, in ${size(bytes)}: ` +
    `${count(tokens)} of the ${count(plan.live_tokens + plan.cache_tokens)} tokens that it has room for.`
  );
}

/** @param {any} health */
export function drawMemory(health) {
  const { accounts, resident } = health.memory;
  draw(byId("accounts"), ...accounts.map((account) => gauge(account, resident)));
  draw(byId("pool"), poolText(health));
  draw(byId("parts"), ...accounts.filter((account) => !account.unified).flatMap(partTables));
}
