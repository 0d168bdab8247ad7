// What the server says of a job, under the API's own names. Times are RFC 3339.

import type { Json } from "./json";

export type Status =
  | "queued"
  | "running"
  | "waiting"
  | "paused"
  | "succeeded"
  | "dead"
  | "cancelled"
  | "discarded"
  | "undone"
  | "skipped";

/** A job's record, as a producer sees it. */
export interface Job<Output = Json> {
  id: string;
  graph: string;
  version?: number;
  queue: string;
  status: Status;
  priority?: "high" | "normal" | "low";
  output?: Output;
  failure: Failure | null;
  questions?: Question[];
  /** While the job undoes its work, the status in which it then ends. */
  undoing?: Status;
  skipped_for?: string;
  input_digest?: string;
  schedule?: string;
  scheduled_at?: string;
  enqueued_at?: string;
  wakes_at?: string;
  ended_at?: string;
  erased_at?: string;
}

export interface Failure {
  class: string;
  message: string;
  node?: string;
  index?: number;
  attempts?: number;
  status?: number;
  /** An effect of the node may have happened. */
  uncertain?: boolean;
}

export interface Question {
  name: string;
  text: string;
  schema?: Json;
  asked_at: string;
  expires_at?: string;
}

export interface JobEvent {
  /** Give it to `watch` as `after` to go on from this event. */
  cursor: string;
  /** Such as "progress" or "job_ended". Later releases may add kinds. */
  kind: string;
  at?: string;
  /** The job's. */
  id?: string;
  graph?: string;
  node?: string;
  attempt?: number;
  class?: string;
  wait_ns?: number | bigint;
  took_ns?: number | bigint;
  status?: Status;
  message?: string;
  by?: string;
  data?: Json;
}
