// The keyboard. The map is one tab stop, however large, and the arrow keys move within it.

import { byId } from "./dom.js";

const map = byId("map");
/** @type {HTMLElement | undefined} */
let stop;

/** @param {string} selector */
const visible = (selector) => /** @type {HTMLElement[]} */ ([...map.querySelectorAll(`.box:not([hidden]) ${selector}`)]);

/** @param {HTMLElement | undefined} element */
function makeStop(element) {
  if (stop) stop.tabIndex = -1;
  stop = element;
  if (stop) stop.tabIndex = 0;
}

/** @param {string} key @param {HTMLElement} from */
function neighbour(key, from) {
  const all = visible("button"), at = all.indexOf(from);
  const isHead = (/** @type {HTMLElement} */ element) => element.matches(".head");
  switch (key) {
    case "ArrowRight": return all[at + 1];
    case "ArrowLeft": return all[at - 1];
    case "ArrowDown": return all.slice(at + 1).find(isHead);
    case "ArrowUp": return all.slice(0, at).findLast(isHead);
    case "Home": return all[0];
    case "End": return all.findLast(isHead);
  }
}

/** @param {() => void} escape */
export function listenToKeys(escape) {
  // Boxes arrive in any order, so the stop follows the first one until the user has been in the map.
  let visited = false;
  map.addEventListener("drawn", () => {
    if (!visited || !stop?.isConnected || stop.closest("[hidden]")) makeStop(visible("button")[0]);
  });
  map.addEventListener("focusin", (event) => {
    visited = true;
    makeStop(/** @type {HTMLElement} */ (event.target));
  });
  map.addEventListener("keydown", (event) => {
    const next = event.altKey ? undefined : neighbour(event.key, /** @type {HTMLElement} */ (event.target));
    if (next) event.preventDefault();
    next?.focus();
  });
  addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== byId("filter")) {
      event.preventDefault();
      byId("filter").focus();
    } else if (event.key === "Escape") {
      escape();
      stop?.focus();
    }
  });
}
