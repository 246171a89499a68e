// The page's copy of the cluster, and what the user has chosen.

export const model = {
  /** @type {Setup} */
  setup: { title: "", changes: {} },
  /** @type {Health} */
  health: { reachable: true, gaps: [] },
  /** @type {Record<string, Amounts>} */
  usage: {},
  /** @type {Map<string, NodeItem>} */
  nodes: new Map(),
  /** @type {Map<string, PodItem>} */
  pods: new Map(),
  /** Pods by node, where "" holds those that have none. @type {Map<string, Map<string, PodItem>>} */
  placed: new Map(),
  /** @type {Map<string, AutoscalerItem>} */
  autoscalers: new Map(),

  filter: "",
  /** The key of what is selected. */
  selected: "",
  /** @type {Rehearsal | null} */
  rehearsal: null,
};

/** @param {Subject} subject */
export function keyOf({ kind, namespace, name }) {
  return [kind, namespace, name].filter(Boolean).join("/");
}

/** @param {string} key @returns {Subject} */
export function subjectOf(key) {
  const [kind, first, second] = key.split("/");
  return second ? { kind, namespace: first, name: second } : { kind, namespace: "", name: first };
}

/** Pods of one workload have the same. @param {PodItem} pod */
export function familyOf(pod) {
  return `${pod.namespace}/${pod.workload?.name ?? pod.name}`;
}

/** @typedef {{ key: string, was?: PodItem, is?: PodItem }} PodChange */

/**
 * Takes in a message, and says which nodes must be drawn again and which pods changed.
 * @param {Record<string, any>} items
 * @param {boolean} whole
 */
export function apply(items, whole) {
  if (whole) {
    for (const name of model.nodes.keys()) items[`node/${name}`] ??= null;
    for (const key of [...model.pods.keys(), ...model.autoscalers.keys()]) items[key] ??= null;
  }
  /** @type {Set<string>} */
  const nodes = new Set();
  /** @type {PodChange[]} */
  const pods = [];
  for (const [key, item] of Object.entries(items)) {
    const { kind, name } = subjectOf(key);
    if (kind === "node") {
      store(model.nodes, name, item);
      nodes.add(name);
    } else if (kind === "pod") {
      const change = place(key, item ?? undefined);
      pods.push(change);
      for (const pod of [change.was, change.is]) if (pod) nodes.add(pod.node);
    } else if (kind === "hpa") {
      store(model.autoscalers, key, item);
    } else if (kind === "setup" || kind === "health" || kind === "usage") {
      model[kind] = item;
    }
  }
  if (items.usage) for (const name of model.nodes.keys()) nodes.add(name);
  return { nodes, pods };
}

/** @param {string} key @param {PodItem | undefined} is @returns {PodChange} */
function place(key, is) {
  const was = model.pods.get(key);
  if (was) model.placed.get(was.node)?.delete(key);
  if (is) model.placed.set(is.node, (model.placed.get(is.node) ?? new Map()).set(key, is));
  store(model.pods, key, is);
  return { key, was, is };
}

/** @template T @param {Map<string, T>} map @param {string} key @param {T | null | undefined} item */
function store(map, key, item) {
  if (item) map.set(key, item);
  else map.delete(key);
}

/** The fates in a rehearsal that need no warning. */
export const harmless = ["Moves", "Returns", "Stays", "Removed"];
