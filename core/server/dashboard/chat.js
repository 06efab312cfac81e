// The chat box, over /v1/chat/completions.
import { byId, element, headers } from "./page.js";

/** @type {{role: string, content: string, reasoning_content?: string}[]} */
const messages = [];
let running = new AbortController();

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

/** Adds the reply to `reply` as it comes. @param {{content: string, reasoning_content: string}} reply */
async function ask(reply) {
  const response = await fetch("v1/chat/completions", {
    method: "POST",
    headers: { ...headers(), "Content-Type": "application/json" },
    body: JSON.stringify({ messages, stream: true }),
    signal: running.signal,
  });
  if (!response.ok) throw new Error((await response.json()).error.message);
  const [thought, shown] = [say("note", ""), say("assistant", "")];
  for await (const { error, choices, reprise } of events(response)) {
    if (error) throw new Error(error.message);
    thought.textContent = reply.reasoning_content += choices[0]?.delta.reasoning_content ?? "";
    shown.textContent = reply.content += choices[0]?.delta.content ?? "";
    byId("messages").scrollTop = byId("messages").scrollHeight;
    if (reprise) say("note", [`reused ${reprise.reused}, read ${reprise.read}`, ...reprise.warnings].join("; "));
  }
}

/** @param {boolean} busy */
function setBusy(busy) {
  byId("send").disabled = byId("clear").disabled = busy;
  byId("stop").hidden = !busy;
}

/** @param {SubmitEvent} event */
async function send(event) {
  event.preventDefault();
  const content = byId("message").value;
  const reply = { role: "assistant", content: "", reasoning_content: "" };
  byId("message").value = "";
  messages.push({ role: "user", content });
  say("user", content);
  running = new AbortController();
  setBusy(true);
  try {
    await ask(reply);
    messages.push(reply);
  } catch (error) {
    if (running.signal.aborted) {
      messages.push(reply);
    } else {
      say("fault", error.message);
      byId("message").value ||= messages.at(-1).content;
      messages.pop();
    }
  }
  setBusy(false);
}

export function startChat() {
  byId("chat").addEventListener("submit", send);
  byId("stop").addEventListener("click", () => running.abort());
  byId("clear").addEventListener("click", () => {
    messages.length = 0;
    byId("messages").replaceChildren();
  });
}
