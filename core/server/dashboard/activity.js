// What a loaded chat model has been doing: its turns, speeds, live requests and tiers.
import { bar, byId, draw, element, figure, row } from "./page.js";
import { count, counted, duration, rate, size } from "./units.js";

const LISTED_REQUESTS = 5;

/** @param {string} text @param {string} className */
const wideRow = (text, className) => element("tr", {}, element("td", { colSpan: 3, className }, text));

/** @param {string} id @param {Node[]} rows @param {string} otherwise */
function fill(id, rows, otherwise) {
  draw(byId(id), ...(rows.length ? rows : [wideRow(otherwise, "note")]));
}

/** @param {any[]} tiers */
function drawTiers(tiers) {
  const rows = tiers.flatMap((tier) => [
    row(tier.name, bar(tier.bytes, tier.capacity), `${size(tier.bytes)} of ${size(tier.capacity)}`),
    wideRow(`${counted(tier.hits, "hit")}, ${counted(tier.evictions, "eviction")}, ${size(tier.bytes_written)} written`, "note"),
    ...(tier.last_failure ? [wideRow(`Last failure: ${tier.last_failure}`, "fault")] : []),
  ]);
  fill("tiers", rows, "None; see use.tiers.");
}

/** @param {any[]} live */
function drawLive(live) {
  const rows = live.map(({ number, phase, prompt, done, reply }) => {
    const words = {
      reading: `reading, ${count(done)} of ${count(prompt)}`,
      writing: `writing, ${counted(reply, "token")}`,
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
    // Nothing is wrong when a conversation starts, or when a compressor does what it was asked to.
    if (turn.reason === "new_conversation") {
      column.prepend(element("b", { className: "note", title: `New conversation: ${turn.detail}` }, "+"));
    } else if (turn.reason) {
      const className = turn.reason === "compressed" ? "note" : "fault";
      const mark = element("b", { className }, String(misses.length + 1));
      column.prepend(mark);
      misses.push(element("li", {}, mark.cloneNode(true), ` ${turn.reason}: ${turn.detail} (${title})`));
    }
    return column;
  });
  draw(byId("turns"), ...columns);
  draw(byId("misses"), ...misses);
  draw(byId("totals"), `Since it was loaded: ${count(reused)} reused, ${count(read)} read.`);
}

/** @param {any[]} timings Those of the recent requests, the newest first. */
function drawSpeeds(timings) {
  // All tokens over all their time, so that a turn of three tokens does not count as much as a long one.
  const overall = (tokensOf, msKey) => {
    const timed = timings.filter((it) => tokensOf(it) > 0);
    const ms = timed.reduce((sum, it) => sum + it[msKey], 0);
    const tokens = timed.reduce((sum, it) => sum + tokensOf(it), 0);
    return ms ? `${rate((1000 * tokens) / ms)} tokens/s` : "–";
  };
  draw(
    byId("speeds"),
    figure(overall((it) => it.prompt_n, "prompt_ms"), "Prefill"),
    figure(overall((it) => it.predicted_n - 1, "predicted_ms"), "Decode"),
  );
  const heads = ["Waited", "Read", "tokens/s", "Wrote", "tokens/s"].map((text) => element("th", {}, text));
  const rows = timings.slice(0, LISTED_REQUESTS).map((it) => {
    const waits = { loading: it.load_ms, queue: it.queue_ms, restoring: it.restore_ms };
    const waited = duration(it.load_ms + it.queue_ms + it.restore_ms);
    const title = Object.entries(waits).map(([name, ms]) => `${name} ${duration(ms)}`).join(", ");
    const cells = [count(it.prompt_n), rate(it.prompt_per_second), count(it.predicted_n), rate(it.predicted_per_second)];
    return row(element("span", { title }, waited), ...cells);
  });
  const caption = rows.length ? `Over your last ${counted(timings.length, "request")}. The newest:` : "No requests yet.";
  const table = rows.length ? [element("tr", {}, ...heads), ...rows] : [];
  draw(byId("recent"), element("caption", { className: "note" }, caption), ...table);
}

/** Shows nothing unless `health` describes a loaded chat model. @param {any} health */
export function drawActivity({ cache, requests }) {
  for (const part of document.querySelectorAll(".if-loaded")) part.hidden = !cache;
  if (!cache) return;
  drawTurns(cache);
  drawSpeeds(cache.recent_requests.map((request) => request.timings));
  drawLive(requests.live);
  drawTiers(cache.tiers);
}
