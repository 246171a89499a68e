// Plots each autoscaler's load against its replicas, from when the dashboard started.

import { byId, count, fill, h, span, svg } from "./dom.js";
import { model } from "./model.js";

const width = 520, height = 132, left = 40, right = width - 28, top = 10, bottom = height - 20;
const shortest = 60_000, longest = 30 * 60_000;
const mostPlots = 24;

/** @type {Map<string, HTMLElement>} */
const plots = new Map();

export function drawPlots() {
  const shown = new Map([...model.autoscalers].filter(([key]) => key.includes(model.filter)).slice(0, mostPlots));
  for (const [key, plot] of plots) {
    if (shown.has(key)) continue;
    plot.remove();
    plots.delete(key);
  }
  for (const [key, autoscaler] of shown) {
    const plot = plots.get(key) ?? byId("plots").appendChild(h("button", { type: "button", className: "plot" }));
    const { replicas, load } = autoscaler.points[autoscaler.points.length - 1];
    plots.set(key, plot);
    plot.dataset.key = key;
    plot.classList.toggle("selected", model.selected === key);
    fill(plot,
      h("strong", {}, `Autoscaler ${autoscaler.name}`),
      h("span", { className: "load" }, load ? `${load.metric} ${load.current}, target ${load.target}` : "no metrics"),
      h("span", { className: "replicas" }, `${count(replicas, "replica")} of ${autoscaler.min} to ${autoscaler.max}`),
      chart(autoscaler));
  }
}

/** @param {AutoscalerItem} autoscaler */
function chart({ points, max }) {
  const now = Date.now(), duration = Math.min(Math.max(now - points[0].at, shortest), longest);
  const peak = Math.max(2, ...points.map(({ load }) => Math.ceil(load?.ratio ?? 0)));
  const most = Math.max(max, ...points.map(({ replicas }) => replicas));
  const x = (/** @type {number} */ at) => Math.max(left, right - (right - left) * (now - at) / duration);
  const y = (/** @type {number} */ share) => bottom - (bottom - top) * share;
  const text = (/** @type {string} */ kind, /** @type {number} */ x, /** @type {number} */ y, /** @type {string} */ words) =>
    svg("text", { class: kind, x, y: y + 3 }, words);
  const start = x(points[0].at);
  const replicas = points.map((point) => `H${x(point.at)}V${y(point.replicas / most)}`).join("");
  const load = points.map(({ at, load }, i) => {
    const before = points[i - 1]?.load ? `H${x(at)}` : "";
    return before + (load ? `${before ? "L" : "M"}${x(at)} ${y(load.ratio / peak)}` : "");
  }).join("");
  return svg("svg", { viewBox: `0 0 ${width} ${height}`, "aria-hidden": "true" },
    svg("path", { class: "replicas area", d: `M${start} ${bottom}${replicas}H${right}V${bottom}Z` }),
    svg("path", { class: "axis", d: `M${left} ${bottom}H${right}` }),
    svg("path", { class: "load target", d: `M${left} ${y(1 / peak)}H${right}` }),
    svg("path", { class: "load line", d: load + (points[points.length - 1].load ? `H${right}` : "") }),
    text("load end", left - 5, y(1 / peak), "target"),
    text("load end", left - 5, top, `${peak}×`),
    text("replicas", right + 5, top, String(most)),
    text("replicas", right + 5, bottom, "0"),
    text("", left, height - 8, `${span(duration / 1000)} ago`),
    text("end", right, height - 8, "now"));
}
