// Lets the conformance cases use the TypeScript SDK. driver.py does the same things under the same names.
import { existsSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

import * as cairn from "cairn-sdk";

const say = (value) => console.log(cairn.stringify(value));
const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

async function produce() {
  const client = new cairn.Client({ retryForMs: 1000 * Number(process.env.RETRY_FOR ?? 30) });
  const calls = {
    enqueue: ({ graph, input, not_before, ...options }) =>
      client.enqueue(graph, input, { ...options, notBefore: not_before && new Date(not_before) }),
    get: ({ id }) => client.get(id),
    wait: ({ id, timeout }) => client.wait(id, { timeoutMs: timeout && 1000 * timeout }),
    cancel: ({ id }) => client.cancel(id),
    answer: ({ id, answer, question }) => client.answer(id, answer, { question }),
    signal: ({ name, key, data, id }) => client.signal(name, key, data, { id }),
    async watch({ id, after }) {
      const events = [];
      for await (const event of client.watch(id, { after })) {
        say({ saw: event.kind });
        events.push(event);
      }
      return events;
    },
  };
  for await (const line of createInterface({ input: process.stdin })) {
    const { call, args } = cairn.parse(line);
    try {
      say({ reply: { value: await calls[call](args) } });
    } catch (error) {
      if (!(error instanceof cairn.CairnError) && error.name !== "TimeoutError") throw error;
      say({ reply: { error: error.name, message: error.message, status: error.status, id: error.id } });
    }
  }
}

const unusable = {
  nan: () => NaN,
  set: () => new Set([1]),
  bytes: () => Buffer.from("a"),
  keys: () => new Map([[1, 2]]),
  surrogate: () => "\ud800",
  cycle() {
    const list = [];
    list.push(list);
    return list;
  },
};

const actions = {
  echo: ({ value }) => value,
  add: ({ value }) => value + 0.25,
  describe: (_, { key, job, node, attempt, traceparent, lastProgress }) => ({ key, job, node, attempt, traceparent, last_progress: lastProgress }),
  text: ({ size }) => "x".repeat(size),
  unusable: ({ what }) => ({ nested: [unusable[what]()] }),
  call: ({ url }) => fetch(url),
  crash() {
    throw new RangeError("out of tea");
  },
  fail(input, task) {
    if (task.attempt > 1) return actions.describe(input, task);
    const cause = new cairn.TaskError(input.class, "out of tea", { outcome: input.outcome, retryAfterMs: input.retry_after_ms });
    throw new Error("wrapped", { cause });
  },
  async hold(input, task) {
    try {
      while (!existsSync(input.gate)) await sleep(10, null, { signal: task.signal });
    } catch (error) {
      say({ stopped: task.job });
      while (input.linger && !existsSync(input.gate)) await sleep(10);
      throw error;
    }
    return actions.describe(input, task);
  },
  spin(input, task) {
    while (!task.stopped()) block(10);
    say({ stopped: task.job });
    task.signal.throwIfAborted();
  },
  flood({ gate }, task) {
    let reports = 0;
    while (reports % 10_000 !== 0 || !existsSync(gate)) task.progress(++reports);
    return reports;
  },
  async block({ seconds, after }) {
    if (after) await sleep(1000 * after);
    say({ blocking: true });
    block(1000 * seconds);
  },
};

async function take(name, concurrency) {
  const signals = !process.env.OWN_SIGNALS;
  const taker = cairn.handle(name, { concurrency: Number(concurrency), signals }, (input, task) => {
    say({ began: task.job });
    if (task.lastProgress === null) for (const progress of input.progress ?? []) task.progress(progress);
    return actions[input.do](input, task);
  });
  if (!signals) process.on("SIGHUP", () => taker.stop());
  await taker.done;
  say({ drained: name });
}

const [mode, ...args] = process.argv.slice(2);
await { produce, take }[mode](...args);
