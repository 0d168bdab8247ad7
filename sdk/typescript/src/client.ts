import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { CairnError, hasStatus, isOutage, locate, send, stream, type Request, type Server } from "./api";
import type { Job, JobEvent } from "./job";
import { parse, stringify, type Json } from "./json";
import { EventReader } from "./sse";

export interface ClientOptions {
  /** Default: CAIRN_URL, or http://127.0.0.1:7480. */
  url?: string;
  /** Default: CAIRN_PRODUCER_TOKEN. */
  token?: string;
  /** How long a call keeps trying through an outage. Default: 30s. */
  retryForMs?: number;
}

export interface EnqueueOptions {
  /** Take it from your own data, such as "order-42": enqueuing an id again does nothing. Default: random. */
  id?: string;
  labels?: Record<string, string>;
  queue?: string;
  priority?: "high" | "normal" | "low";
  /** Of the graph. */
  version?: number;
  notBefore?: Date;
  deadline?: Date;
}

const requestLimitMs = 30_000;
const longPollMs = 20_000;
/** A stream that has not even brought a keep-alive for this long is taken for lost. */
const silenceMs = 60_000;
/** Keeps a loop from spinning on a server that answers at once. */
const breathMs = 100;

/** The producer's side of Cairn. A call that fails throws a {@link CairnError}. */
export class Client {
  readonly #server: Server; // truly private, so that logging a client shows no token
  readonly #retryForMs: number;

  constructor(options: ClientOptions = {}) {
    this.#server = locate(options, "CAIRN_PRODUCER_TOKEN");
    this.#retryForMs = options.retryForMs ?? 30_000;
  }

  /** Returns the job's id once the job is stored. */
  enqueue(graph: string, input: object = {}, options: EnqueueOptions = {}): Promise<string> {
    const { id = randomUUID(), notBefore, ...rest } = options;
    return this.#store("jobs", id, { ...rest, graph, input, not_before: notBefore });
  }

  /** Sends a signal to whichever job waits for its name and key, now or later. Returns its id, which counts once. */
  signal(name: string, key: string | number | bigint, data?: unknown, options: { id?: string } = {}): Promise<string> {
    return this.#store("signals", options.id ?? randomUUID(), { name, key, data });
  }

  /** Returns null if no worker has seen the job yet, or its retention has ended. */
  get<Output = Json>(id: string): Promise<Job<Output> | null> {
    return this.#find(about(id, "job"));
  }

  /** Returns once the job has ended or paused: check its status. After `timeoutMs` it throws a "TimeoutError". */
  async wait<Output = Json>(id: string, options: { timeoutMs?: number; signal?: AbortSignal } = {}): Promise<Job<Output>> {
    const { timeoutMs = Infinity, signal } = options;
    const deadline = performance.now() + timeoutMs;
    const timeout = () => new DOMException(`job ${JSON.stringify(id)} has not ended or paused in ${timeoutMs}ms`, "TimeoutError");
    for (;;) {
      const pollMs = Math.ceil(Math.max(0, Math.min(longPollMs, deadline - performance.now())));
      const route = `${about(id, "job/wait")}&timeout=${pollMs}ms`;
      const job = await this.#find<Output>(route, signal, deadline).catch((error: unknown) => {
        throw isOutage(error) && performance.now() >= deadline ? timeout() : error;
      });
      if (job && !["queued", "running", "waiting"].includes(job.status)) return job;
      if (performance.now() >= deadline) throw timeout();
      await sleep(breathMs);
    }
  }

  /** Ends the job once its work is undone, or keeps it from starting. */
  async cancel(id: string): Promise<Job> {
    return decode(await this.#repeat({ route: about(id, "job/cancel"), body: "" }));
  }

  /**
   * Answers a paused job. Any question but the job's first must be named.
   * It is sent once, since a repeat of an answer that did arrive would be refused.
   */
  async answer(id: string, answer: unknown, options: { question?: string } = {}): Promise<Job> {
    const body = stringify({ answer, question: options.question });
    return decode(await send(this.#server, { route: about(id, "job/resume"), body, limitMs: requestLimitMs }));
  }

  /** Yields the job's events from its start, or after a cursor, until it ends. It reconnects with no gap or repeat. */
  async *watch(id: string, options: { after?: string; signal?: AbortSignal } = {}): AsyncGenerator<JobEvent, void> {
    const { signal } = options;
    const route = about(id, "job/events");
    let cursor = options.after;
    let backoff = new Backoff(this.#retryForMs);
    for (;;) {
      // With no Accept, an outage is a 503 and not an empty stream, and so counts against retryForMs.
      const headers = { ...(cursor && { "Last-Event-ID": cursor }) };
      const reader = new EventReader();
      let opened = false;
      let ended = false;
      try {
        for await (const part of stream(this.#server, { route, headers, limitMs: silenceMs, signal })) {
          opened = true;
          backoff = new Backoff(this.#retryForMs);
          for (const { id, data } of reader.read(part)) {
            const event = { ...decode<JobEvent>(data), cursor: id };
            cursor = id;
            ended = event.kind === "job_ended";
            yield event;
          }
        }
        if (ended || !opened) return;
        await sleep(breathMs);
      } catch (error) {
        await backoff.after(error);
      }
    }
  }

  async #store(route: string, id: string, fields: object): Promise<string> {
    try {
      await this.#repeat({ route, body: stringify({ ...fields, id }) });
      return id;
    } catch (error) {
      if (error instanceof CairnError) error.id = id;
      throw error;
    }
  }

  async #find<Output>(route: string, signal?: AbortSignal, deadline?: number): Promise<Job<Output> | null> {
    try {
      return decode(await this.#repeat({ route, signal }, deadline));
    } catch (error) {
      if (!hasStatus(error, 404)) throw error;
      // A wrong URL gives a 404 too, and must not pass for a job that does not exist.
      await this.#repeat({ route: "session", signal }, deadline);
      return null;
    }
  }

  /** Is only for requests that are safe to repeat. */
  async #repeat(request: Omit<Request, "limitMs">, deadline = Infinity): Promise<string> {
    const backoff = new Backoff(this.#retryForMs);
    for (;;) {
      // A long poll that ends at the deadline gets a second to bring its reply.
      const limitMs = Math.min(requestLimitMs, Math.max(0, deadline - performance.now()) + 1000);
      try {
        return await send(this.#server, { ...request, limitMs });
      } catch (error) {
        if (performance.now() >= deadline) throw error;
        await backoff.after(error);
      }
    }
  }
}

/** The pauses of one outage. */
class Backoff {
  private pauseMs = breathMs;
  private giveUpAt?: number;

  constructor(private readonly forMs: number) {}

  /** Pauses before the next try, or throws the error if there should be none. */
  async after(error: unknown): Promise<void> {
    this.giveUpAt ??= performance.now() + this.forMs;
    if (!isOutage(error) || performance.now() >= this.giveUpAt) throw error;
    await sleep(this.pauseMs * (0.5 + Math.random() / 2));
    this.pauseMs = Math.min(2 * this.pauseMs, 1000);
  }
}

function about(id: string, route: string): string {
  return `${route}?id=${encodeURIComponent(id)}`;
}

function decode<T>(text: string): T {
  return parse(text) as T;
}
