// The side panel: why the selected thing is as it is, with its probes and log, or its node's actions.

import { nodeActions } from "./actions.js";
import { button, byId, command, fill, h, list } from "./dom.js";
import { keyOf, model, subjectOf } from "./model.js";
import { timeline } from "./probes.js";
import { keepAsking } from "./server.js";

const panel = byId("panel");
let showing = new AbortController();

/** @param {(key: string) => void} select */
export function drawPanel(select) {
  showing.abort();
  showing = new AbortController();
  if (!model.selected) return fill(panel, welcome());
  const subject = subjectOf(model.selected), pod = model.pods.get(model.selected), { signal } = showing;
  const summary = h("p", { className: "summary" }, "Asking why…"), probes = h("div", {}), evidence = h("div", {});
  const owner = pod?.workload && { kind: pod.workload.kind.toLowerCase(), namespace: pod.namespace, name: pod.workload.name };
  const scope = subject.namespace ? ` -n ${subject.namespace}` : "";
  fill(panel,
    h("div", { className: "heading" }, h("h2", {}, subject.name), button("Close", () => select(""))),
    command(`coracle why ${subject.kind}/${subject.name}${scope}`),
    summary,
    subject.kind === "node" && nodeActions(subject.name),
    owner && button(`Why its ${pod.workload?.kind}?`, () => select(keyOf(owner))),
    probes,
    pod && logs(pod, signal),
    evidence);
  keepAsking("why", { ...subject }, signal, (/** @type {Explanation | Error} */ answer) => {
    summary.textContent = answer instanceof Error ? answer.message : answer.summary;
    summary.dataset.cause = answer instanceof Error ? "" : answer.cause;
    const recorded = answer instanceof Error ? [] : (answer.probes ?? []).filter((probe) => probe.recorded);
    fill(probes, recorded.length > 0 && h("h3", {}, "Probe timeline"), ...recorded.map(timeline));
    fill(evidence, ...(answer instanceof Error ? [] : [...explanation(answer), list("Not seen", answer.gaps)]));
  });
}

/** @param {Explanation} e @returns {import("./dom.js").Child[]} */
function explanation(e) {
  return [
    list("Next", e.next),
    ...(e.evidence ?? []).map(({ title, lines }) => list(title, lines)),
    list("Earlier", e.history),
    e.because && h("section", {}, h("h3", {}, "Because"), h("p", { className: "summary" }, e.because.summary), ...explanation(e.because)),
  ];
}

/** @param {PodItem} pod @param {AbortSignal} closed */
function logs(pod, closed) {
  const container = h("select", { ariaLabel: "Container", onchange: () => follow() }, ...pod.containers.map((name) => h("option", {}, name)));
  const previous = h("input", { type: "checkbox", onchange: () => follow() });
  const text = h("pre", { id: "log", tabIndex: 0, ariaLabel: "Log" });
  let following = new AbortController();
  function follow() {
    following.abort();
    following = new AbortController();
    const query = { namespace: pod.namespace, name: pod.name, container: container.value, ...(previous.checked && { previous: "" }) };
    keepAsking("logs", query, AbortSignal.any([closed, following.signal]), (/** @type {string | Error} */ answer) => {
      const atEnd = text.scrollTop + text.clientHeight >= text.scrollHeight - 4;
      text.textContent = answer instanceof Error ? answer.message : answer || "It has printed nothing.";
      if (atEnd) text.scrollTop = text.scrollHeight;
    });
  }
  follow();
  return h("section", {}, h("h3", {}, "Log"), h("p", { className: "options" }, container, h("label", {}, previous, "the run before")), text);
}

function welcome() {
  return h("div", {},
    h("h2", {}, "Select anything"),
    h("p", {}, "A node, a pod or an autoscaler says why it is as it is. A node can also rehearse its drain or its loss."),
    list("Keys", ["Arrows move between pods and nodes, and Enter selects.", "/ finds by name.", "Escape closes a rehearsal, then this panel."]),
    list("Bars", ["The pale part is what pods request, and the dark line is what the node uses."]),
    !model.setup.changes.drain && list("Changes", ["This page only reads. For buttons that cordon and drain, run: coracle dashboard --allow-changes"]));
}
