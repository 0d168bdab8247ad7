// Turns what a handler throws into the error of a finish.

import { inspect } from "node:util";

import { isOutage } from "./api";

/** By default "transient", "rate_limited" and "timeout" are retried. */
export type ErrorClass =
  | "transient"
  | "rate_limited"
  | "timeout"
  | "invalid"
  | "auth"
  | "quota"
  | "wedged"
  | "conflict"
  | "expired"
  | "error";

export interface TaskErrorOptions {
  /** The least pause before the next try. */
  retryAfterMs?: number;
  /** By default "rate_limited", "invalid", "auth" and "quota" mean that nothing happened, and the rest that it may have. */
  outcome?: "did_not_happen" | "may_have_happened";
  cause?: unknown;
}

/** Throw it from a handler to fail the task in a class. It is also found as the `cause` of another error. */
export class TaskError extends Error {
  override readonly name = "TaskError";
  readonly class: ErrorClass;
  readonly retryAfterMs?: number;
  readonly outcome?: TaskErrorOptions["outcome"];

  constructor(errorClass: ErrorClass, message: string, options: TaskErrorOptions = {}) {
    super(message, options);
    this.class = errorClass;
    this.retryAfterMs = options.retryAfterMs;
    this.outcome = options.outcome;
  }
}

export interface WireError {
  class: ErrorClass;
  message: string;
  retry_after_ms?: number;
  outcome?: TaskErrorOptions["outcome"];
}

const maxMessage = 4000;
const timedOut = /^(TimeoutError|ETIMEDOUT|UND_ERR_\w+_TIMEOUT)$/;
const disconnected = /^(ECONN(REFUSED|RESET|ABORTED)|EPIPE|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|UND_ERR_SOCKET)$/;

/** `stopped` is why the handler was told to stop, if it was. */
export function classify(thrown: unknown, stopped?: TaskError): WireError {
  const chain: NodeJS.ErrnoException[] = [];
  for (let error = thrown; error instanceof Error && !chain.includes(error); error = error.cause) chain.push(error);
  const message = describe(chain.length > 0 ? chain : [thrown]);

  const marked = chain.find((error) => error instanceof TaskError) ?? stopped;
  if (marked) {
    const wait = marked.retryAfterMs ?? 0; // NaN, from a header that is missing, asks for no pause
    return { class: marked.class, message, outcome: marked.outcome, retry_after_ms: wait > 0 ? Math.ceil(wait) : undefined };
  }
  // Even a refused connection gets no outcome: the handler may have made other calls before it.
  const has = (pattern: RegExp) => chain.some(({ name, code }) => pattern.test(name) || pattern.test(String(code)));
  if (has(timedOut)) return { class: "timeout", message };
  if (has(disconnected) || chain.some((error) => error.message === "fetch failed" || isOutage(error))) {
    return { class: "transient", message };
  }
  return { class: "error", message };
}

/** The handler has done its work, so the class's usual "nothing happened" would be false. */
export function unusableResult(why: unknown): WireError {
  return { class: "invalid", outcome: "may_have_happened", message: describe(["the result cannot be used", why]) };
}

function describe(parts: unknown[]): string {
  const words = (part: unknown) => (part instanceof Error ? part.message || part.name : typeof part === "string" ? part : inspect(part));
  // The cut may split a surrogate pair, which the round trip through UTF-8 mends.
  return Buffer.from(parts.map(words).join(": ").slice(0, maxMessage)).toString();
}
