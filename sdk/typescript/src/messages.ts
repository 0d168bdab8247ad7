// What a taker, on the handlers' thread, and its keeper say to each other. Values cross as JSON text.

import type { MessagePort } from "node:worker_threads";

import type { Server } from "./api";
import type { WireError } from "./failure";

/** Gives the keeper's thread one more taker to serve. */
export interface Opening {
  port: MessagePort;
  server: Server;
  name: string;
}

export type Ending = { result: string } | { error: WireError } | { unstarted: true };

export type Order =
  | { kind: "take"; max: number }
  | { kind: "drain" }
  /** The task's mailbox, which is in `memory`, is no longer empty. */
  | { kind: "progress"; token: string; memory: SharedArrayBuffer }
  | { kind: "finish"; token: string; ending: Ending };

export type Report =
  /** Answers a take. `stops` and `starts` are shared memory, with a {@link Stop} and a {@link Start} for each item of `reply`. */
  | { kind: "taken"; reply: string; stops: Int32Array; starts: Int32Array; startBy: number[] }
  /** Answers a take that can never succeed. */
  | { kind: "refused"; message: string; status: number }
  | { kind: "stopped"; token: string }
  | { kind: "finished"; token: string }
  | { kind: "log"; message: string };

export enum Stop {
  No,
  ByServer,
  TimedOut,
}

/** Both threads may move a task on from Pending, and only the first does. One that starts late could be another taker's by then. */
export enum Start {
  Pending,
  Begun,
  GivenBack,
}

export function decideStart(starts: Int32Array, i: number, to: Start): boolean {
  return Atomics.compareExchange(starts, i, Start.Pending, to) === Number(Start.Pending);
}

/** An item of a take's reply. */
export interface Item {
  token: string;
  job: string;
  node: string;
  input: unknown;
  key: string;
  attempt: number;
  beat_ms: number;
  progress: unknown;
  timeout_ms?: number;
  traceparent?: string;
}
