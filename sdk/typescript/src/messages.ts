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
  /** Answers a take. `stops` is shared memory, with a {@link Stop} for each item of `reply`. */
  | { kind: "taken"; reply: string; stops: Int32Array }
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
