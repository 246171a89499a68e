// What can be done with a node: rehearsals and, if they are allowed, changes. Each shows its command.

import { button, command, fill, h } from "./dom.js";
import { model } from "./model.js";
import { endRehearsal, rehearse } from "./rehearsal.js";
import { change } from "./server.js";

const labels = { cordon: "Cordon", drain: "Drain", uncordon: "Uncordon", kill: "Cut power", start: "Switch on" };

/** Each node's latest change. A drain goes on while something else is selected. @type {Map<string, { output: HTMLElement, running: AbortController }>} */
const changes = new Map();

/** @param {string} node */
export function nodeActions(node) {
  const boxes = ["force", "delete-emptydir-data"].map((name) => h("input", { type: "checkbox", name, onchange: () => spell() }));
  const flags = () => boxes.filter(({ checked }) => checked).map(({ name }) => name);
  const query = (/** @type {Record<string, string>} */ more) => ({ node, ...Object.fromEntries(flags().map((flag) => [flag, ""])), ...more });
  const output = changes.get(node)?.output ?? h("div", { className: "output", role: "log" });
  const rows = [
    { verb: "drain", text: `coracle rehearse drain ${node} --ignore-daemonsets`, label: "Rehearse drain", act: (/** @type {string} */ spelled) => rehearse(query({ action: "drain" }), spelled) },
    { verb: "lose", text: `coracle rehearse lose ${node}`, label: "Rehearse loss", act: (/** @type {string} */ spelled) => rehearse({ node, action: "lose" }, spelled) },
    { verb: "roll", text: "coracle rehearse roll --ignore-daemonsets", label: "Rehearse roll", act: (/** @type {string} */ spelled) => rehearse(query({ action: "roll" }), spelled) },
    ...Object.entries(labels).filter(([verb]) => model.setup.changes[verb]).map(([verb, label]) => (
      { verb, text: model.setup.changes[verb].replace(/ NODE\b/, ` ${node}`), label, act: () => run(node, query({ verb }), output) })),
  ].map((row) => ({ ...row, code: h("div", {}) }));
  function spell() {
    for (const { verb, text, code } of rows) fill(code, command([text, ...(verb === "drain" || verb === "roll" ? flags() : [])].join(" --")));
  }
  spell();
  return h("section", {},
    h("div", { className: "actions" }, ...rows.flatMap(({ label, act, code }) => [button(label, () => act(code.textContent ?? "")), code])),
    h("p", { className: "options" }, "Drain with", ...boxes.map((box) => h("label", {}, box, h("code", {}, `--${box.name}`)))),
    output);
}

/** @param {string} node @param {Record<string, string>} query @param {HTMLElement} output */
async function run(node, query, output) {
  endRehearsal();
  changes.get(node)?.running.abort();
  const running = new AbortController(), text = h("pre", {}), stop = button("Stop", () => running.abort());
  changes.set(node, { output, running });
  output.replaceChildren(text, stop);
  const print = (/** @type {string} */ words) => {
    text.append(words);
    text.scrollTop = text.scrollHeight;
  };
  await change(query, running.signal, print).catch((error) => print(running.signal.aborted ? "Stopped." : String(error)));
  stop.remove();
}
