// Draws nodes as boxes and pods as tiles. Only the boxes near the screen have contents, so a thousand cost little.

import { byId, count, fill, h } from "./dom.js";
import { familyOf, harmless, model } from "./model.js";

/** Above this many nodes or pods, tiles are too small for names. */
const roomyNodes = 12, roomyPods = 200;
/** The most tiles in one box. Only the box of unplaced pods can have more. */
const mostTiles = 500;

/** @typedef {{ element: HTMLElement, head: HTMLElement, facts: HTMLElement, tiles: HTMLElement, near: boolean }} Box */

const map = byId("map");
/** Boxes by node name, where "" is for the pods that have no node. @type {Map<string, Box>} */
const boxes = new Map();
/** @type {Map<string, HTMLElement>} */
const tiles = new Map();
const byName = new Intl.Collator("en", { numeric: true }).compare;

const nearness = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    const name = /** @type {HTMLElement} */ (target).dataset.node ?? "";
    const box = boxes.get(name);
    if (box) box.near = isIntersecting;
    drawBox(name);
  }
  map.dispatchEvent(new Event("drawn"));
}, { root: map.parentElement, rootMargin: "300px" });

/** @param {string} key */
export const tileOf = (key) => tiles.get(key);

/** @param {Iterable<string>} nodes */
export function drawMap(nodes = [...boxes.keys()]) {
  map.classList.toggle("dense", model.nodes.size > roomyNodes || model.pods.size > roomyPods);
  let added = false;
  for (const name of nodes) {
    added ||= !boxes.has(name);
    drawBox(name);
  }
  if (added) arrange(map, [...boxes.keys()].sort(byName).map((name) => /** @type {Box} */ (boxes.get(name)).element));
  map.dispatchEvent(new Event("drawn"));
}

/** Gives a parent these children without moving any that stay, which would lose their focus. @param {Element} parent @param {Element[]} children */
function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/** @param {string} name */
function newBox(name) {
  const head = name ? h("button", { type: "button", className: "head", tabIndex: -1 }) : h("div", { className: "head" });
  const facts = h("div", { className: "facts" }), pods = h("div", { className: "tiles" });
  const element = h("section", { className: name ? "box" : "box unplaced" }, head, facts, pods);
  element.dataset.node = name;
  if (name) head.dataset.key = `node/${name}`;
  const box = { element, head, facts, tiles: pods, near: model.nodes.size <= roomyNodes };
  boxes.set(name, box);
  nearness.observe(element);
  return box;
}

/** @param {string} name */
function drawBox(name) {
  const node = model.nodes.get(name), pods = [...(model.placed.get(name) ?? [])];
  const box = boxes.get(name) ?? newBox(name);
  const matching = pods.filter(([key]) => name.includes(model.filter) || key.slice("pod/".length).includes(model.filter));
  box.element.hidden = !matching.length && !name.includes(model.filter);
  drawTiles(box, box.near ? matching.sort(([a], [b]) => byName(a, b)).slice(0, mostTiles) : []);
  if (!node && !pods.length) {
    nearness.unobserve(box.element);
    box.element.remove();
    boxes.delete(name);
    return;
  }
  const state = !name ? count(pods.length, "pod") : !node ? "Not seen" : !node.ready ? "NotReady" : node.cordoned ? "Cordoned" : "Ready";
  if (box.element.dataset.state !== state) {
    box.element.dataset.state = state;
    fill(box.head, h("strong", {}, name || "Waiting for a node"), h("span", { className: "state" }, state));
  }
  box.element.classList.toggle("rehearsed", !!model.rehearsal?.nodes.includes(name));
  box.element.classList.toggle("selected", model.selected === `node/${name}`);
  if (node && box.near) drawFacts(box.facts, node, pods.map(([, pod]) => pod));
}

/** @param {HTMLElement} facts @param {NodeItem} node @param {PodItem[]} pods */
function drawFacts(facts, node, pods) {
  const meter = (/** @type {keyof Amounts} */ resource, /** @type {string} */ label) => {
    const whole = node.allocatable[resource], used = model.usage[node.name]?.[resource];
    const requested = pods.reduce((sum, pod) => sum + pod.requests[resource], 0);
    const percent = (/** @type {number} */ amount) => `${Math.round(100 * amount / Math.max(whole, 1))}%`;
    const bar = h("span", { className: "bar" });
    bar.style.setProperty("--requested", percent(requested));
    bar.style.setProperty("--used", percent(used ?? 0));
    const size = resource === "cpu" ? `${whole / 1000} CPU` : `${+(whole / 2 ** 30).toFixed(1)} GiB`;
    return h("div", { className: "meter", title: `${label}: ${size} allocatable` }, h("b", {}, size),
      h("span", {}, `${percent(requested)} requested`, used !== undefined && ` · ${percent(used)} used`), bar);
  };
  const taint = (/** @type {string} */ text) => h("span", { className: "taint", title: text }, text.replace(/^node(-role)?\.kubernetes\.io\//, ""));
  fill(facts, meter("cpu", "CPU"), meter("memory", "Memory"),
    h("div", { className: "tags" }, ...node.roles.map((role) => h("span", {}, role)), ...node.taints.map(taint)));
}

/** @param {Box} box @param {[string, PodItem][]} pods */
function drawTiles(box, pods) {
  const outcomes = box.near ? model.rehearsal?.pods ?? [] : [];
  /** A roll has an outcome for each turn. A tile shows the first that is harmful, or else the first. @type {Map<string, string>} */
  const fates = new Map();
  for (const { namespace, name, fate } of outcomes) {
    const key = `pod/${namespace}/${name}`, shown = fates.get(key);
    if (!shown || harmless.includes(shown) && !harmless.includes(fate)) fates.set(key, fate);
  }
  const elements = pods.map(([key, pod]) => {
    const tile = tiles.get(key) ?? h("button", { type: "button", className: "tile", tabIndex: -1 });
    tiles.set(key, tile);
    Object.assign(tile.dataset, { key, state: pod.state, fate: fates.get(key) ?? "" });
    tile.classList.toggle("selected", model.selected === key);
    tile.title = tile.ariaLabel = `${pod.namespace}/${pod.name}: ${pod.status}`;
    return label(tile, pod, fates.get(key) ?? (pod.state === "starting" && pod.status === "Running" ? "Not ready" : pod.status));
  });
  const shown = new Set(pods.map(([key]) => key));
  for (const child of box.tiles.children) {
    const key = /** @type {HTMLElement} */ (child).dataset.key ?? "";
    if (!shown.has(key) && tiles.get(key) === child) tiles.delete(key);
  }
  arrange(box.tiles, [...elements, ...outcomes.flatMap((outcome, turn) => outcome.to && outcome.to === box.element.dataset.node ? ghost(outcome, turn) : [])]);
}

/** Where a rehearsal puts a pod's replacement. @param {Outcome} outcome @param {number} turn Its place among the outcomes. */
function ghost(outcome, turn) {
  const key = `pod/${outcome.namespace}/${outcome.name}`, pod = model.pods.get(key);
  const tile = h("span", { className: "tile ghost", title: `The replacement of ${outcome.name}` });
  Object.assign(tile.dataset, { replaces: key, turn });
  return pod ? [label(tile, pod, "Arrives")] : [];
}

/** @param {HTMLElement} tile @param {PodItem} pod @param {string} note */
function label(tile, pod, note) {
  const name = pod.workload?.kind === "StatefulSet" ? pod.name : pod.workload?.name ?? pod.name;
  tile.style.setProperty("--hue", String(hueOf(familyOf(pod))));
  if (tile.textContent !== name + note) fill(tile, h("b", {}, name), h("small", {}, note));
  return tile;
}

/** @type {Map<string, number>} */
const hues = new Map();

/** Steps by the golden ratio, so that few workloads look alike, and leaves red to failures. @param {string} family */
function hueOf(family) {
  if (!hues.has(family)) hues.set(family, 75 + 250 * ((0.72 + hues.size * 0.618) % 1));
  return hues.get(family);
}
