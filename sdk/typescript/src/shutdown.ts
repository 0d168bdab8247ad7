// Ends the process's takers together.

const signals = ["SIGTERM", "SIGINT"] as const;
/** How long a program has to close its own things, once its takers have drained. */
const lingerMs = 5000;

const drains = new Set<() => Promise<void>>();

/** Has `drain` called on SIGTERM or SIGINT, until the returned function is. */
export function drainOnSignal(drain: () => Promise<void>): () => void {
  if (drains.size === 0) for (const signal of signals) process.on(signal, onSignal);
  drains.add(drain);
  return () => {
    drains.delete(drain);
    if (drains.size === 0) stopListening();
  };
}

export async function drainAll(): Promise<void> {
  await Promise.all([...drains].map((drain) => drain()));
}

function stopListening(): void {
  for (const signal of signals) process.off(signal, onSignal);
}

function onSignal(signal: NodeJS.Signals): void {
  stopListening(); // so a second signal ends the process at once
  const alone = process.listenerCount(signal) === 0;
  void drainAll().then(() => {
    // But for our listener the signal would have ended the process, so an open pool must not keep it alive.
    if (alone) setTimeout(() => process.exit(), lingerMs).unref();
  });
}
