// A probe's recent attempts on a line of time that ends with the next one.

import { h, span, svg } from "./dom.js";

const width = 380, margin = 8, line = 10;

/** @param {Probe} probe */
export function timeline(probe) {
  const attempts = probe.attempts ?? [], now = Date.now();
  const due = probe.nextDue ? Date.parse(probe.nextDue) : undefined;
  const first = attempts.length ? Date.parse(attempts[0].at) : now, last = Math.max(due ?? now, now);
  const x = (/** @type {number} */ at) => margin + (width - 2 * margin) * (at - first) / Math.max(last - first, 1);
  // A failure is square, so that colour is not the only sign.
  const marks = attempts.map(({ outcome, output, at }) => svg("rect",
    { class: outcome, x: x(Date.parse(at)) - 5, y: line - 5, width: 10, height: 10, rx: outcome === "Failure" ? 1 : 5 },
    svg("title", {}, `${new Date(at).toLocaleTimeString()} ${outcome} ${output ?? ""}`)));
  const failed = attempts.filter(({ outcome }) => outcome === "Failure").length;
  return h("figure", { className: "timeline" },
    h("figcaption", {}, h("b", {}, `${probe.type} of ${probe.container}`),
      ` every ${probe.settings.periodSeconds}s, ${probe.consecutiveFailures} of ${probe.settings.failureThreshold} failures in a row`),
    svg("svg", { viewBox: `0 0 ${width} 32`, role: "img", "aria-label": `${failed} of the last ${attempts.length} attempts failed` },
      svg("path", { class: "axis", d: `M${margin} ${line}H${width - margin}` }),
      ...marks,
      due !== undefined && svg("circle", { cx: x(due), cy: line, r: 4.5 }),
      svg("text", { x: 2, y: 29 }, `${span((now - first) / 1000)} ago`),
      svg("text", { class: "end", x: width - 2, y: 29 }, due === undefined ? "now" : "next")));
}
