// Asks /health about the chosen model once a second, and has the page drawn from it.
import { drawActivity } from "./activity.js";
import { startChat, talkTo } from "./chat.js";
import { drawMemory } from "./memory.js";
import { drawFacts, drawModels } from "./models.js";
import { byId, draw, headers, keepKey } from "./page.js";
import { counted } from "./units.js";

const main = document.querySelector("main");
/** The id of the chosen model. It starts as the one used last, and then only the user changes it. */
let chosen = "";
/** @type {any[]} */
let models = [];
/** Ends the pause between two looks. */
let wake = () => {};

/** @returns {Promise<any>} */
async function fetchHealth() {
  for (;;) {
    const model = chosen;
    const query = model && `?model=${encodeURIComponent(model)}`;
    const response = await fetch(`health${query}`, { headers: headers() });
    const health = await response.json();
    if (model !== chosen) continue;
    // A server that was started again may have other models.
    const isGone = response.status === 404 || health.models?.every((it) => it.id !== model);
    if (!model || !isGone) return health;
    chosen = "";
  }
}

/** @returns {Promise<string>} The line of status. */
async function refresh() {
  const health = await fetchHealth().catch(() => null);
  main.classList.toggle("stale", !health?.models);
  if (!health) return "The server does not answer.";
  if (health.error) return health.error.message;
  byId("unlock").hidden = health.status !== "ok" || "models" in health;
  if (!health.models) return health.status === "ok" ? "This server needs its API key." : `The server is ${health.status}.`;

  models = health.models;
  chosen ||= health.model ?? (models.find((it) => it.kind === "chat") ?? models[0]).id;
  const model = models.find((it) => it.id === chosen);
  drawModels(models, model);
  drawFacts(model);
  drawMemory(health);
  drawActivity(health);
  talkTo(model);
  main.hidden = false;
  const loaded = models.filter((it) => it.state === "loaded").length;
  const whose = health.owner === "default" ? "" : `; the requests of ${health.owner}`;
  return `${loaded} of ${counted(models.length, "model")} loaded${whose}`;
}

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  keepKey(byId("key").value);
  wake();
});
byId("models").addEventListener("change", (event) => {
  chosen = event.target.value;
  // At once, or a message that is sent before the next answer would go to the other model.
  talkTo(models.find((it) => it.id === chosen));
  wake();
});
startChat(() => wake());
for (;;) {
  draw(byId("status"), await refresh());
  await new Promise((resolve) => {
    wake = resolve;
    setTimeout(resolve, 1000);
  });
}
