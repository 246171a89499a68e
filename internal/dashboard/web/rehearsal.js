// Draws a rehearsal over the map: its verdict above, and an arrow from each pod to its replacement.

import { button, byId, command, fill, h, list, span, svg } from "./dom.js";
import { drawMap, tileOf } from "./map.js";
import { harmless, model } from "./model.js";
import { ask } from "./server.js";

const banner = byId("rehearsal"), arrows = byId("arrows");
let asking = new AbortController();

byId("map").addEventListener("drawn", drawArrows);
new ResizeObserver(drawArrows).observe(byId("map"));

/** @param {Record<string, string>} query @param {string} spelled The command that does the same. */
export async function rehearse(query, spelled) {
  endRehearsal();
  const { signal } = asking;
  show("Rehearsing", h("p", {}, "Nothing is changed."));
  try {
    /** @type {Rehearsal} */
    const result = await ask("rehearse", query, signal);
    model.rehearsal = result;
    show(result.verdict, command(spelled), ...story(result));
    drawMap();
  } catch (error) {
    if (!signal.aborted) show("Unknown", h("p", {}, String(error)));
  }
}

export function endRehearsal() {
  asking.abort();
  asking = new AbortController();
  model.rehearsal = null;
  banner.hidden = true;
  drawMap();
}

/** @param {string} verdict @param {...import("./dom.js").Child} body */
function show(verdict, ...body) {
  banner.hidden = false;
  banner.dataset.verdict = verdict;
  fill(banner, h("strong", {}, verdict), h("div", {}, ...body), button("Close", endRehearsal));
}

/** @param {Rehearsal} result */
function story(result) {
  const harms = [
    ...(result.pods ?? []).filter(({ fate }) => !harmless.includes(fate)).map((pod) => `${pod.name}: ${pod.fate}. ${pod.reason ?? ""}`),
    ...(result.pods ?? []).flatMap(({ name, lostVolumes }) => lostVolumes ? [`${name} loses the data in ${lostVolumes.join(", ")}`] : []),
    ...(result.outages ?? []).map(({ namespace, service }) => `Service ${namespace}/${service} is left with no ready endpoint`),
    ...(result.doubts ?? []),
  ];
  const steps = (result.steps ?? []).map(({ afterSeconds, text }) => afterSeconds === undefined ? text : `After ${span(afterSeconds)}: ${text}`);
  return [
    h("p", {}, result.summary, result.sizing ? ` ${result.sizing.summary}` : ""),
    h("ul", {}, ...harms.map((harm) => h("li", {}, harm))),
    h("details", {}, h("summary", {}, "Step by step"), list("Steps", steps), list("Not seen", result.gaps)),
  ];
}

function drawArrows() {
  const ghosts = /** @type {HTMLElement[]} */ ([...document.querySelectorAll(".ghost")]);
  // A roll may move a pod several times. Each arrow starts where the one before it ended.
  /** @type {Map<string, HTMLElement>} */
  const reached = new Map();
  fill(arrows, ...ghosts.sort((a, b) => Number(a.dataset.turn) - Number(b.dataset.turn)).map((ghost) => {
    const key = ghost.dataset.replaces ?? "", tile = reached.get(key) ?? tileOf(key);
    reached.set(key, ghost);
    return tile && arrow(tile, ghost);
  }));
}

/** Curves from the foot of one tile to the foot of another. @param {HTMLElement} tile @param {HTMLElement} ghost */
function arrow(tile, ghost) {
  const origin = arrows.getBoundingClientRect();
  const [[x1, y1], [x2, y2]] = [tile, ghost].map((element) => {
    const box = element.getBoundingClientRect();
    return [box.left + box.width / 2 - origin.left, box.bottom - origin.top];
  });
  const dip = Math.max(y1, y2) + 24 + Math.abs(x2 - x1) / 14;
  const group = svg("g", {},
    svg("path", { d: `M${x1} ${y1}C${x1} ${dip} ${x2} ${dip} ${x2} ${y2 + 7}` }),
    svg("polygon", { points: `${x2},${y2} ${x2 - 4},${y2 + 8} ${x2 + 4},${y2 + 8}` }));
  group.style.setProperty("--hue", tile.style.getPropertyValue("--hue"));
  return group;
}
