// Joins the stream from the server, the user's choices and the drawing.

import { byId, count, fill, h } from "./dom.js";
import { listenToKeys } from "./keys.js";
import { drawMap } from "./map.js";
import { apply, model } from "./model.js";
import { withMotion } from "./motion.js";
import { drawPanel } from "./panel.js";
import { drawPlots } from "./plots.js";
import { endRehearsal } from "./rehearsal.js";
import { follow } from "./server.js";

/** @param {string} key */
function select(key) {
  model.selected = key;
  drawMap();
  drawPlots();
  drawPanel(select);
}

/** @param {string} state @param {string[]} gaps */
function showLink(state, gaps) {
  byId("link").textContent = byId("link").dataset.state = state;
  fill(byId("gaps"), ...gaps.map((gap) => h("li", {}, gap)));
}

/** @param {Record<string, any>} items @param {boolean} whole */
function receive(items, whole) {
  const { nodes, pods } = apply(items, whole);
  withMotion(whole ? [] : pods, () => drawMap(nodes));
  if (whole || items.health) showLink(model.health.reachable ? "Live" : "Reconnecting", model.health.gaps);
  if (whole && !model.selected) drawPanel(select);
  if (whole) drawPlots();
  let ready = 0;
  for (const pod of model.pods.values()) if (pod.state === "ready") ready++;
  byId("counts").textContent = `${count(model.nodes.size, "node")} · ${count(model.pods.size, "pod")} · ${ready.toLocaleString("en")} ready`;
  byId("title").textContent = model.setup.title;
  document.title = `${model.setup.title} · Coracle`;
}

document.querySelector("main")?.addEventListener("click", (event) => {
  const key = /** @type {Element} */ (event.target).closest("[data-key]")?.getAttribute("data-key");
  if (!key) return;
  select(key);
  if (event.detail === 0) byId("panel").focus(); // it came from the keyboard
});

byId("filter").addEventListener("input", (event) => {
  model.filter = /** @type {HTMLInputElement} */ (event.target).value.trim().toLowerCase();
  drawMap();
  drawPlots();
});

byId("theme").addEventListener("click", () => {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
});

listenToKeys(() => (byId("rehearsal").hidden ? select("") : endRehearsal()));
setInterval(() => document.hidden || drawPlots(), 1000);
follow(receive, (refused) => refused
  ? showLink("Disconnected", ["The dashboard has been started again. Open the new address that it printed."])
  : showLink("Reconnecting", ["The dashboard does not answer, so this is the last known state."]));
