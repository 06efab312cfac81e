// The chat box, over /v1/chat/completions.
import { byId, draw, element, headers } from "./page.js";
import { count, duration, rate } from "./units.js";

/** @type {{role: string, content: string, reasoning_content?: string}[]} */
const messages = [];
/** The entry of /health's `models` that the next message goes to. */
let model = { id: "", kind: "" };
/** @type {AbortController|null} */
let running = null;
/** A phone's keyboard has no Shift+Enter, so there Enter breaks the line. */
const touch = matchMedia("(pointer: coarse)");

/** @param {string} className @param {string} text */
function say(className, text) {
  const line = byId("messages").appendChild(element("p", { className }, text));
  byId("messages").scrollTop = byId("messages").scrollHeight;
  return line;
}

/** The JSON of each event of a stream. @param {Response} response */
async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: {")) yield JSON.parse(line.slice(6));
  }
}

/** @param {string} name The model's. @param {any} report */
function summary(name, { timings, warnings }) {
  const at = (perSecond) => (perSecond ? ` at ${rate(perSecond)} tokens/s` : "");
  const costs = [
    ...(timings.load_ms >= 1 ? [`loaded in ${duration(timings.load_ms)}`] : []),
    `reused ${count(timings.cache_n)}`,
    `read ${count(timings.prompt_n)}${at(timings.prompt_per_second)}`,
    `wrote ${count(timings.predicted_n)}${at(timings.predicted_per_second)}`,
  ];
  return [`${name}: ${costs.join(", ")}`, ...warnings].join("; ");
}

/** Adds the reply to `reply` as it comes. @param {{content: string, reasoning_content: string}} reply */
async function ask(reply) {
  const { id } = model;
  const box = byId("messages");
  const [thought, shown] = [say("note", `Waiting for ${id}…`), say("assistant", "")];
  try {
    const response = await fetch("v1/chat/completions", {
      method: "POST",
      headers: { ...headers(), "Content-Type": "application/json" },
      body: JSON.stringify({ model: id, messages, stream: true }),
      signal: running.signal,
    });
    if (!response.ok) throw new Error((await response.json()).error.message);
    for await (const { error, choices, reprise } of events(response)) {
      if (error) throw new Error(error.message);
      // Whoever has scrolled up to read is left there.
      const follows = box.scrollHeight - box.scrollTop - box.clientHeight < 40;
      reply.reasoning_content += choices[0]?.delta.reasoning_content ?? "";
      reply.content += choices[0]?.delta.content ?? "";
      if (reply.content || reply.reasoning_content) draw(thought, reply.reasoning_content);
      draw(shown, reply.content);
      if (reprise) box.append(element("p", { className: "note costs" }, summary(id, reprise)));
      if (follows) box.scrollTop = box.scrollHeight;
    }
  } finally {
    thought.textContent = reply.reasoning_content;
  }
}

function drawControls() {
  const chats = model.kind === "chat";
  byId("message").disabled = !chats;
  byId("message").placeholder = chats ? "Say something" : "";
  byId("send").disabled = !chats || running !== null;
  byId("clear").disabled = running !== null;
  byId("stop").hidden = running === null;
  const keys = touch.matches ? "" : " Enter sends, and Shift+Enter breaks the line.";
  draw(byId("hint"), chats ? `To ${model.id}.${keys}` : `${model.id} makes embeddings, and cannot chat.`);
}

async function send() {
  const content = byId("message").value;
  if (running || !content.trim()) return;
  const reply = { role: "assistant", content: "", reasoning_content: "" };
  byId("message").value = "";
  messages.push({ role: "user", content });
  say("user", content);
  running = new AbortController();
  drawControls();
  try {
    await ask(reply);
    messages.push(reply);
  } catch (error) {
    if (running.signal.aborted) {
      messages.push(reply);
    } else {
      say("fault", error.message);
      byId("message").value ||= content;
      messages.pop();
    }
  }
  running = null;
  drawControls();
}

/** @param {KeyboardEvent} event */
function sendOnEnter(event) {
  // An input method takes Enter to accept its text. Safari has by then ended the composition, and
  // tells it only by this code.
  const composes = event.isComposing || event.keyCode === 229;
  if (event.key !== "Enter" || event.shiftKey || composes || touch.matches) return;
  event.preventDefault();
  byId("chat").requestSubmit();
}

/** The conversation so far goes on with this model. @param {{id: string, kind: string}} chosen */
export function talkTo(chosen) {
  model = chosen;
  drawControls();
}

/** @param {() => void} afterReply */
export function startChat(afterReply) {
  byId("chat").addEventListener("submit", (event) => {
    event.preventDefault();
    send().then(afterReply);
  });
  byId("message").addEventListener("keydown", sendOnEnter);
  byId("stop").addEventListener("click", () => running?.abort());
  byId("clear").addEventListener("click", () => {
    messages.length = 0;
    byId("messages").replaceChildren();
  });
}
