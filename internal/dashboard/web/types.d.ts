// What the server sends. The Go types are in items.go, and in the packages explain and rehearse.

interface Setup { title: string; changes: Record<string, string> }
interface Health { reachable: boolean; gaps: string[] }
interface Amounts { cpu: number; memory: number }
interface NodeItem { name: string; ready: boolean; cordoned: boolean; roles: string[]; taints: string[]; allocatable: Amounts }

interface PodItem {
  namespace: string;
  name: string;
  node: string;
  status: string;
  state: "ready" | "starting" | "failing" | "leaving" | "finished";
  workload?: { kind: string; name: string };
  requests: Amounts;
  containers: string[];
}

interface Point { at: number; replicas: number; load: { metric: string; current: string; target: string; ratio: number } | null }
interface AutoscalerItem { namespace: string; name: string; min: number; max: number; points: Point[] }

/** Anything that can be selected. The kind is as kubectl takes it. */
interface Subject { kind: string; namespace: string; name: string }

interface Probe {
  container: string;
  type: string;
  recorded: boolean;
  consecutiveFailures: number;
  attempts: { outcome: string; output?: string; at: string }[] | null;
  nextDue?: string;
  settings: { periodSeconds: number; failureThreshold: number };
}

interface Explanation {
  cause: string;
  summary: string;
  evidence?: { title: string; lines: string[] }[];
  probes?: Probe[];
  history?: string[];
  next?: string[];
  because?: Explanation;
  gaps?: string[];
}

interface Outcome { namespace: string; name: string; from: string; fate: string; to?: string; reason?: string; lostVolumes?: string[] }

interface Rehearsal {
  nodes: string[];
  verdict: "Safe" | "Harm" | "Unknown";
  summary: string;
  pods: Outcome[] | null;
  outages: { namespace: string; service: string }[] | null;
  steps: { afterSeconds?: number; text: string }[] | null;
  sizing?: { summary: string };
  doubts?: string[];
  gaps?: string[];
}
