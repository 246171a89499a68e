// Talks to the dashboard's server. Addresses are relative to this file's, which holds the token.

/** @param {string} path @param {Record<string, string>} query */
function address(path, query = {}) {
  return new URL(`${path}?${new URLSearchParams(query)}`, import.meta.url);
}

/** @param {URL} url @param {RequestInit} options */
async function request(url, options) {
  const response = await fetch(url, options);
  if (!response.ok) throw new Error((await response.text()).trim());
  return response;
}

/** @param {string} path @param {Record<string, string>} query @param {AbortSignal} signal */
export async function ask(path, query, signal) {
  return (await request(address(path, query), { signal })).json();
}

/**
 * Asks until the signal ends it, and shows each answer that differs from the last.
 * @template T
 * @param {string} path
 * @param {Record<string, string>} query
 * @param {AbortSignal} signal
 * @param {(answer: T | Error) => void} show
 */
export async function keepAsking(path, query, signal, show) {
  for (let last = ""; !signal.aborted; ) {
    const began = performance.now();
    const answer = document.hidden && last ? undefined : await ask(path, query, signal).catch((error) => error);
    const text = answer instanceof Error ? answer.message : JSON.stringify(answer);
    if (answer !== undefined && text !== last && !signal.aborted) show(answer);
    last = text ?? last;
    // A question that is slow for a large cluster is asked less often.
    await new Promise((resolve) => setTimeout(resolve, 2000 + 4 * (performance.now() - began)));
  }
}

/** @param {Record<string, string>} query @param {AbortSignal} signal @param {(text: string) => void} print */
export async function change(query, signal, print) {
  const response = await request(address("change", query), { method: "POST", signal });
  await response.body?.pipeThrough(new TextDecoderStream()).pipeTo(new WritableStream({ write: print }));
}

/**
 * Follows the cluster, and reconnects by itself.
 * @param {(items: Record<string, any>, whole: boolean) => void} receive An item that is gone is null.
 * @param {(refused: boolean) => void} lost Refused means that another dashboard has the port now.
 */
export function follow(receive, lost) {
  const stream = new EventSource(address("stream"));
  stream.addEventListener("all", (event) => receive(JSON.parse(event.data), true));
  stream.addEventListener("some", (event) => receive(JSON.parse(event.data), false));
  stream.onerror = () => lost(stream.readyState === EventSource.CLOSED);
}
