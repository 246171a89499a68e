// Makes pods travel. Kubernetes never moves one: it deletes it and makes another,
// so a new tile sets out from where one of its workload was last seen leaving.

import { tileOf } from "./map.js";
import { familyOf } from "./model.js";

/** How long after a pod starts leaving a new one counts as its replacement, in milliseconds. */
const patience = 60_000;
/** More changes at once than this are not worth following by eye. */
const mostChanges = 300;
const calm = matchMedia("(prefers-reduced-motion: reduce)");

/** @type {{ family: string, from: DOMRect, at: number }[]} */
let departures = [];

/**
 * Notes where tiles are, calls draw, and sends those that changed place on their way.
 * @param {import("./model.js").PodChange[]} changes
 * @param {() => void} draw
 */
export function withMotion(changes, draw) {
  if (calm.matches || changes.length > mostChanges) return draw();
  const now = performance.now();
  const places = new Map(changes.map(({ key }) => [key, tileOf(key)?.getBoundingClientRect()]));
  departures = departures.filter(({ at }) => now - at < patience);
  for (const { key, was, is } of changes) {
    const from = places.get(key);
    if (from && was?.node && was.state !== "leaving" && (!is || is.state === "leaving")) departures.push({ family: familyOf(was), from, at: now });
  }
  draw();
  for (const { key, was, is } of changes) {
    const tile = tileOf(key);
    if (!tile || !is || was?.node === is.node) continue;
    const replaced = was ? -1 : departures.findIndex(({ family }) => family === familyOf(is));
    travel(tile, replaced < 0 ? places.get(key) : departures.splice(replaced, 1)[0].from);
  }
}

/** @param {HTMLElement} tile @param {DOMRect | undefined} from */
function travel(tile, from) {
  const to = tile.getBoundingClientRect();
  if (from) {
    const start = { translate: `${from.left - to.left}px ${from.top - to.top}px`, zIndex: 2 };
    tile.animate([start, { translate: "0 0", zIndex: 2 }], { id: "travel", duration: 900, easing: "ease-in-out" });
  } else {
    tile.animate({ opacity: [0, 1], scale: [0.6, 1] }, 250);
  }
}
