// The queues' counts, and their last minutes as this tab saw them.
import { get } from "./api.js";

export const remembered = 5 * 60_000;

const samples = new Map();
let loading;

// loadQueues shares one request between the tabs' counts and the view.
export function loadQueues() {
  loading ??= get("queues").then(remember).finally(() => (loading = null));
  return loading;
}

function remember({ items }) {
  const now = Date.now();
  for (const queue of items) {
    const recent = samplesOf(queue.queue).filter(({ at }) => now - at < remembered);
    samples.set(queue.queue, [...recent, { ...queue, at: now }]);
  }
  dispatchEvent(new CustomEvent("queues", { detail: items }));
  return items;
}

export const samplesOf = (queue) => samples.get(queue) ?? [];

export const total = (queues, field) => queues.reduce((sum, queue) => sum + queue[field], 0);
