// Draws /health once a second. Whatever comes from the server is added as text, never as markup.
import { startChat } from "./chat.js";
import { byId, element, headers, keepKey } from "./page.js";

/** @param {number} value */
const count = (value) => value.toLocaleString("en");

/** @param {number} bytes */
function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  const unit = ["B", "KiB", "MiB", "GiB", "TiB"][power];
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${unit}`;
}

/** @param {number} value @param {number} max */
const bar = (value, max) => element("progress", { value, max: Math.max(max, 1) });

/** @param {...(string|Node)} cells */
const row = (...cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));

/** @param {string} text @param {string} className */
const wideRow = (text, className) => element("tr", {}, element("td", { colSpan: 3, className }, text));

/** @param {string} id @param {Node[]} rows @param {string} otherwise */
function fill(id, rows, otherwise) {
  byId(id).replaceChildren(...(rows.length ? rows : [wideRow(otherwise, "note")]));
}

/** @param {{plan: any, accounts: any[]}} memory */
function drawMemory({ plan, accounts }) {
  byId("plan").textContent =
    `${count(plan.live_tokens)} tokens for running requests and ${count(plan.cache_tokens)} ` +
    `for finished ones, at ${size(plan.token_bytes)} each.`;
  const tables = accounts.map(({ device, limit, total, parts }) => {
    const sum = row(element("b", {}, device ?? "Host"), bar(total, limit), `${size(total)} of ${size(limit)}`);
    const held = parts.filter((part) => part.bytes > 0);
    return element("table", {}, sum, ...held.map((it) => row(it.name, bar(it.bytes, total), size(it.bytes))));
  });
  byId("accounts").replaceChildren(...tables);
}

/** @param {any[]} tiers */
function drawTiers(tiers) {
  const rows = tiers.flatMap((tier) => [
    row(tier.name, bar(tier.bytes, tier.capacity), `${size(tier.bytes)} of ${size(tier.capacity)}`),
    wideRow(`${count(tier.hits)} hits, ${count(tier.evictions)} evictions, ${size(tier.bytes_written)} written`, "note"),
    ...(tier.last_failure ? [wideRow(`Last failure: ${tier.last_failure}`, "fault")] : []),
  ]);
  fill("tiers", rows, "None; see use.tiers.");
}

/** @param {any[]} live */
function drawLive(live) {
  const rows = live.map(({ number, phase, prompt, done, reply }) => {
    const words = {
      reading: `reading, ${count(done)} of ${count(prompt)}`,
      writing: `writing, ${count(reply)} tokens`,
    };
    return row(`Request ${number}`, bar(done, prompt), words[phase] ?? phase);
  });
  fill("live", rows, "None.");
}

/** @param {{recent_requests: any[], reused: number, read: number}} cache */
function drawTurns({ recent_requests: newestFirst, reused, read }) {
  const turns = newestFirst.toReversed();
  const longest = Math.max(1, ...turns.map((turn) => turn.reused + turn.read));
  const part = (className, tokens) => {
    const block = element("div", { className });
    block.style.height = tokens ? `max(2px, ${(85 * tokens) / longest}%)` : "0";
    return block;
  };
  const misses = [];
  const columns = turns.map((turn) => {
    const title = `reused ${count(turn.reused)}, read ${count(turn.read)}`;
    const column = element("li", { title }, part("read", turn.read), part("reused", turn.reused));
    if (turn.reason) {
      const mark = String(misses.length + 1);
      column.prepend(element("b", {}, mark));
      misses.push(element("li", {}, element("b", {}, mark), ` ${turn.reason}: ${turn.detail} (${title})`));
    }
    return column;
  });
  byId("turns").replaceChildren(...columns);
  byId("misses").replaceChildren(...misses);
  byId("totals").textContent = `Since the start: ${count(reused)} reused, ${count(read)} read.`;
}

let drawn = "";

/** @returns {Promise<string>} The line of status. */
async function refresh() {
  const text = await (await fetch("health", { headers: headers() })).text();
  const health = JSON.parse(text);
  if (health.status !== "ok") return `The server is ${health.status}.`;
  byId("unlock").hidden = "model" in health;
  if (!("model" in health)) return "This server needs its API key.";
  // Drawing again would undo a selection.
  if (text !== drawn) {
    drawTurns(health.cache);
    drawMemory(health.memory);
    drawLive(health.requests.live);
    drawTiers(health.cache.tiers);
  }
  drawn = text;
  const whose = health.owner === "default" ? "" : `; the requests of ${health.owner}`;
  return `${health.model}, context ${count(health.context)}${whose}`;
}

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  keepKey(byId("key").value);
});
startChat();
for (;;) {
  byId("status").textContent = await refresh().catch(() => "The server does not answer.");
  await new Promise((wake) => setTimeout(wake, 1000));
}
