// Builds elements. Strings only ever become text nodes, so no name or log line is parsed as markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Partial<HTMLElementTagNameMap[T]>} properties
 * @param {...Child} children
 */
export function h(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  fill(element, ...children);
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...Child} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  fill(element, ...children);
  return element;
}

/** Replaces an element's children. @param {Element} element @param {...Child} children */
export function fill(element, ...children) {
  element.replaceChildren(...children.filter((child) => child !== false && child != null));
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} label @param {() => void} onclick */
export function button(label, onclick) {
  return h("button", { type: "button", onclick }, label);
}

/** A command line, which breaks only between its words. @param {string} text */
export function command(text) {
  return h("code", {}, ...text.split(/(?<= )/).map((word) => h("span", {}, word)));
}

/** A titled list, or nothing if it is empty. @param {string} title @param {string[] | undefined} lines */
export function list(title, lines) {
  return !!lines?.length && h("section", {}, h("h3", {}, title), h("ul", {}, ...lines.map((line) => h("li", {}, line))));
}

/** @param {number} n @param {string} noun */
export function count(n, noun) {
  return `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
}

/** @param {number} seconds */
export function span(seconds) {
  return seconds < 120 ? `${Math.round(seconds)}s` : `${Math.round(seconds / 60)}m`;
}
