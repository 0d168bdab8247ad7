import { join } from "node:path";
import { MessageChannel, Worker, type MessagePort } from "node:worker_threads";

import { CairnError, locate, type Server } from "./api";
import { classify, TaskError, unusableResult } from "./failure";
import { parse, stringify, type Json } from "./json";
import { Mailbox, maxProgressBytes } from "./mailbox";
import { decideStart, Start, Stop, type Ending, type Item, type Opening, type Order, type Report } from "./messages";
import { drainAll, drainOnSignal } from "./shutdown";

/** What a handler gets beside its input. */
export interface Task<Progress = Json> {
  /** The idempotency key. Pass it to the provider: it is the same for every try and takeover. */
  readonly key: string;
  /** The job's id. */
  readonly job: string;
  readonly node: string;
  /** From 1. A takeover does not raise it. */
  readonly attempt: number;
  /** The job's W3C trace, if it has one. */
  readonly traceparent?: string;
  /** The last progress that was stored before this run, or null. Resume from it. */
  readonly lastProgress: Progress | null;
  /** Reports up to 64 KiB of JSON. It returns at once, and of reports in quick succession only the last is sent. */
  readonly progress: (progress: Progress) => void;
  /** Aborts once the task is cancelled, timed out or someone else's. */
  readonly signal: AbortSignal;
  /** Is `signal.aborted` for code that blocks the thread, where the signal cannot change by itself. */
  readonly stopped: () => boolean;
}

/** What it returns, or resolves to, is the task's result. Nothing is null. */
export type Handler<Input = Json, Progress = Json> = (input: Input, task: Task<Progress>) => unknown;

export interface HandleOptions {
  /** How many tasks run at once. Default: 1. */
  concurrency?: number;
  /** Default: CAIRN_URL, or http://127.0.0.1:7480. */
  url?: string;
  /** Default: CAIRN_TASK_TOKEN. */
  token?: string;
  /** Whether SIGTERM and SIGINT stop the taker. Default: true. */
  signals?: boolean;
  /** Default: standard error. */
  log?: (message: string) => void;
}

export interface Taker {
  /** Takes no more tasks, and resolves once those that are running have finished. */
  stop(): Promise<void>;
  /** Resolves once the taker has stopped. It rejects if the server refuses it, which ends a program that does not catch that. */
  readonly done: Promise<void>;
}

/** Starts to take the tasks of a name, and calls the handler for each. The input's type is not checked. */
export function handle<Input = Json, Progress = Json>(name: string, handler: Handler<Input, Progress>): Taker;
export function handle<Input = Json, Progress = Json>(name: string, options: HandleOptions, handler: Handler<Input, Progress>): Taker;
export function handle(name: string, ...rest: [Handler] | [HandleOptions, Handler]): Taker {
  const [options, handler] = rest.length === 1 ? [{}, rest[0]] : rest;
  return new RunningTaker(name, options, handler);
}

const maxTake = 1000;

class RunningTaker implements Taker {
  readonly done: Promise<void>;
  private readonly drained: Promise<void>;
  private readonly port: MessagePort;
  private readonly concurrency: number;
  private readonly log: (message: string) => void;
  /** Each task that holds a slot, with its `stopped`. */
  private readonly running = new Map<string, () => boolean>();
  private taking = false;
  private stopping = false;
  private refusal?: CairnError;

  constructor(
    private readonly name: string,
    options: HandleOptions,
    private readonly handler: Handler,
  ) {
    const { concurrency = 1, signals = true, log = console.error } = options;
    if (!Number.isInteger(concurrency) || concurrency < 1) throw new RangeError("concurrency must be a whole number, from 1");
    if (typeof handler !== "function") throw new TypeError("the handler must be a function");
    this.concurrency = concurrency;
    this.log = (message) => log(`cairn: ${name}: ${message}`);
    this.port = openKeeper(locate(options, "CAIRN_TASK_TOKEN"), name);
    this.port.on("message", (report: Report) => this.hear(report));
    this.drained = new Promise((resolve) => this.port.once("close", resolve));
    const forget = signals ? drainOnSignal(() => this.stop()) : undefined;
    this.done = this.drained.then(async () => {
      forget?.();
      if (!this.refusal) return;
      if (signals) await drainAll(); // the rejection may end the process, and other takers' tasks with it
      throw this.refusal;
    });
    this.advance();
  }

  stop(): Promise<void> {
    if (!this.stopping) {
      this.stopping = true;
      this.order({ kind: "drain" });
      this.log(`stopping, with ${this.running.size} running`);
      this.advance();
    }
    return this.drained;
  }

  private order(order: Order): void {
    this.port.postMessage(order);
  }

  /** Takes start here and not in the keeper, so that a process whose thread is blocked leaves tasks to others. */
  private advance(): void {
    if (this.taking) return;
    if (this.stopping) {
      if (this.running.size === 0) this.port.close();
    } else if (this.running.size < this.concurrency) {
      this.taking = true;
      this.order({ kind: "take", max: Math.min(this.concurrency - this.running.size, maxTake) });
    }
  }

  private hear(report: Report): void {
    switch (report.kind) {
      case "taken": {
        const begins = (i: number) => Date.now() < (report.startBy[i] ?? 0) && decideStart(report.starts, i, Start.Begun);
        const first = begins(0); // now, since a large reply may take too long to parse
        const { items } = parse(report.reply) as unknown as { items: Item[] };
        items.forEach((item, i) => {
          if (i === 0 ? first : begins(i)) return void this.run(item, () => Atomics.load(report.stops, i));
          this.running.set(item.token, () => true);
          this.order({ kind: "finish", token: item.token, ending: { unstarted: true } });
        });
        this.taking = false;
        break;
      }
      case "refused": {
        const hint = report.status === 400 ? "" : " (a taker's token is CAIRN_TASK_TOKEN)";
        this.refusal = new CairnError(`cannot take ${JSON.stringify(this.name)}: ${report.message}${hint}`, report.status);
        this.stopping = true;
        this.taking = false;
        break;
      }
      case "stopped":
        this.running.get(report.token)?.();
        break;
      case "finished":
        this.running.delete(report.token);
        break;
      case "log":
        this.log(report.message);
    }
    this.advance();
  }

  private async run(item: Item, readStop: () => Stop): Promise<void> {
    const { token, key, job, node, attempt, traceparent } = item;
    const controller = new AbortController();
    const stopped = () => {
      const why = readStop();
      if (why === Stop.TimedOut) controller.abort(new TaskError("timeout", "the task's time is up"));
      if (why === Stop.ByServer) controller.abort(new TaskError("transient", "the task was told to stop"));
      return why !== Stop.No;
    };
    let mailbox: Mailbox | undefined;
    const progress = (value: Json) => {
      const json = stringify(value);
      mailbox ??= new Mailbox();
      if (Buffer.byteLength(json) > maxProgressBytes) this.log(`job ${JSON.stringify(job)}: its progress was dropped: it is over 64 KiB`);
      else if (mailbox.put(json)) this.order({ kind: "progress", token, memory: mailbox.memory });
    };
    this.running.set(token, stopped);
    const task = { key, job, node, attempt, traceparent, lastProgress: item.progress as Json, progress, signal: controller.signal, stopped };
    const ending = await this.call(item.input as Json, task);
    this.order({ kind: "finish", token, ending });
    if ("error" in ending) this.log(`job ${JSON.stringify(job)} failed as ${ending.error.class}: ${ending.error.message}`);
  }

  private async call(input: Json, task: Task): Promise<Ending> {
    const reason = () => (task.stopped() ? (task.signal.reason as TaskError) : undefined);
    if (task.stopped()) return { error: { ...classify(reason()), message: "it was told to stop before its handler began", outcome: "did_not_happen" } };
    let result;
    try {
      result = await this.handler(input, task);
    } catch (thrown) {
      return { error: classify(thrown, reason()) };
    }
    try {
      return { result: stringify(result ?? null) };
    } catch (thrown) {
      return { error: unusableResult(thrown) };
    }
  }
}

let keeper: Worker | undefined;

/** All takers share one thread. It has no error listener: without beats no task is safe, so its failure ends the process. */
function openKeeper(server: Server, name: string): MessagePort {
  keeper ??= new Worker(join(__dirname, "keeper.js"), { execArgv: [] }); // the program's loaders and flags are not for it
  keeper.unref(); // each open port keeps the process alive
  const { port1, port2 } = new MessageChannel();
  keeper.postMessage({ port: port2, server, name } satisfies Opening, [port2]);
  return port1;
}
