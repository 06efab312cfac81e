// The list of models, and the facts of the chosen one. Both take entries of `models` in /health.
import { byId, draw, element } from "./page.js";
import { count, counted, duration, size } from "./units.js";

/** @param {any} model */
function summary({ kind, state, bytes, active, waiting }) {
  const isAbsent = state === "unloaded" || state === "failed";
  const memory = isAbsent ? `needs ${size(bytes)}` : `${size(bytes)} planned`;
  const parts = [kind, bytes && memory, active && `${count(active)} active`, waiting && `${count(waiting)} waiting`];
  return parts.filter(Boolean).join(" · ");
}

/** @param {any[]} models @param {any} chosen */
export function drawModels(models, chosen) {
  const rows = models.map((model) =>
    element(
      "label",
      {},
      element("input", { type: "radio", name: "model", value: model.id }),
      element("b", {}, model.id),
      element("span", { className: `state ${model.state}` }, model.state),
      element("span", { className: "note" }, summary(model)),
      element("span", { className: "fault" }, model.error ?? ""),
    ),
  );
  draw(byId("models"), ...rows);
  for (const input of byId("models").querySelectorAll("input")) input.checked = input.value === chosen.id;
}

/** @param {any} model */
export function drawFacts({ id, state, context, aliases, loads, load_seconds: seconds }) {
  const facts = [
    state === "unloaded" && "Not loaded; its next request loads it.",
    state === "loading" && "Loading.",
    state === "failed" && "It could not be loaded.",
    context && `Context ${counted(context, "token")}.`,
    aliases.length && `Also answers to ${aliases.join(", ")}.`,
    loads === 1 && `Loaded once, in ${duration(1000 * seconds)}.`,
    loads > 1 && `Loaded ${count(loads)} times, last in ${duration(1000 * seconds)}.`,
  ];
  draw(byId("name"), id);
  draw(byId("facts"), facts.filter(Boolean).join(" "));
}
