// The beats and the finish of one task, on the keeper's thread.

import { setTimeout as sleep } from "node:timers/promises";

import { hasStatus, type CairnError } from "./api";
import { unusableResult } from "./failure";
import type { Mailbox } from "./mailbox";
import { Stop, type Ending, type Item } from "./messages";

export interface Link {
  post(verb: string, body: string, limitMs: number): Promise<string>;
  log(message: string): void;
  logOutage(error: unknown): void;
}

const progressGapMs = 250;
const finishLimitMs = 30_000;
/** A large result gets more time, enough for this rate. */
const slowBytesPerMs = 50;
/** A timer that is set for longer fires at once. The server's stop enforces such a limit. */
const longestTimerMs = 2 ** 31 - 1;

export class Lease {
  /** Is set while it holds progress. It is emptied only for a request, so the handler sends one message for each. */
  private mailbox?: Mailbox;
  /** What was last taken from the mailbox, until the server has it. */
  private unsent?: string;
  private over = false;
  private wake = () => {};
  private finishing?: Promise<void>;
  private readonly retryMs: number;
  /** A task that its taker is too busy to begin by then goes back, before its first beat and its time limit. */
  readonly startWithinMs: number;

  constructor(
    private readonly link: Link,
    private readonly item: Item,
  ) {
    this.retryMs = Math.min(item.beat_ms / 4, 1000);
    this.startWithinMs = Math.min(item.beat_ms, (item.timeout_ms ?? Infinity) / 2, 1000);
  }

  report(mailbox: Mailbox): void {
    this.mailbox = mailbox;
    this.wake();
  }

  /** Returns once the server has said whether the task is still ours. */
  async confirm(stop: (why: Stop) => void): Promise<void> {
    while (!(await this.beat(stop))) await sleep(this.retryMs);
  }

  /** Beats until the finish is over, also after a stop. `withdraw` succeeds if the handler has not begun, and then it never will. */
  async keep(stop: (why: Stop) => void, withdraw: () => boolean): Promise<void> {
    const { beat_ms, timeout_ms = Infinity } = this.item;
    const timer = timeout_ms <= longestTimerMs ? setTimeout(stop, timeout_ms, Stop.TimedOut) : undefined;
    await this.idle(this.startWithinMs);
    if (withdraw()) await this.finish({ unstarted: true });
    await this.idle(beat_ms - this.startWithinMs);
    while (!this.over) {
      const began = performance.now();
      if (await this.beat(stop)) {
        await sleepUntil(began + Math.min(progressGapMs, beat_ms));
        await this.idle(began + beat_ms - performance.now());
      } else {
        await sleepUntil(began + this.retryMs);
      }
    }
    clearTimeout(timer);
  }

  /** Returns once the server has accepted the ending or a substitute, or never will. */
  finish(ending: Ending): Promise<void> {
    return (this.finishing ??= this.finishOnce(ending));
  }

  private async finishOnce(ending: Ending): Promise<void> {
    const progress = this.latestProgress();
    let refusal = await this.deliver(ending, progress);
    if (hasStatus(refusal, 400, 413) && progress !== undefined) refusal = await this.deliver(ending);
    if (hasStatus(refusal, 400, 413) && !("unstarted" in ending)) {
      // The task is still ours. Left to lapse, it would be run again, to the same end.
      const error = unusableResult(refusal);
      if ("error" in ending) Object.assign(error, { class: "error", message: `${ending.error.message} (${refusal.message})` });
      this.log(error.message);
      refusal = await this.deliver({ error });
    }
    if (refusal) this.log(`its outcome was not accepted: ${refusal.message}`);
    this.over = true;
    this.wake();
  }

  private latestProgress(): string | undefined {
    this.unsent = this.mailbox?.take() ?? this.unsent;
    this.mailbox = undefined;
    return this.unsent;
  }

  /** Waits for so long, or for progress or the end. */
  private async idle(ms: number): Promise<void> {
    if (this.mailbox || this.over) return;
    let timer;
    await new Promise<void>((resolve) => {
      this.wake = resolve;
      timer = setTimeout(resolve, Math.max(0, ms));
    });
    clearTimeout(timer);
  }

  private async beat(stop: (why: Stop) => void): Promise<boolean> {
    let progress = this.latestProgress();
    let answered = false;
    try {
      // A lease is three beats, so one that hangs leaves time for another.
      const reply = await this.link.post("beat", this.body({ progress }), Math.max(this.item.beat_ms, 500));
      if ((JSON.parse(reply) as { stop: boolean }).stop) stop(Stop.ByServer);
      answered = true;
    } catch (error) {
      if (progress !== undefined && hasStatus(error, 400, 413)) {
        this.log(`its progress was dropped: ${error.message}`);
      } else {
        this.link.logOutage(error);
        progress = undefined;
      }
    }
    if (this.unsent === progress) this.unsent = undefined;
    return answered;
  }

  /** Tries through any outage, and returns the server's refusal if there is one. */
  private async deliver(ending: Ending, progress?: string): Promise<CairnError | undefined> {
    const fields = "result" in ending ? ending : "error" in ending ? { error: JSON.stringify(ending.error) } : { unstarted: "true" };
    const body = this.body({ ...fields, progress });
    for (const began = performance.now(); ; await sleep(this.retryMs)) {
      try {
        await this.link.post("finish", body, finishLimitMs + body.length / slowBytesPerMs);
        return undefined;
      } catch (error) {
        // A shutdown does not wait longer than a lease to give a task back.
        const lapsed = "unstarted" in ending && performance.now() - began > 3 * this.item.beat_ms;
        if (lapsed || hasStatus(error, 400, 401, 403, 409, 413)) return error as CairnError;
        this.link.logOutage(error);
      }
    }
  }

  /** The fields' values are JSON already. */
  private body(fields: Record<string, string | undefined>): string {
    const rest = Object.entries(fields).map(([name, json]) => (json === undefined ? "" : `,"${name}":${json}`));
    return `{"token":${JSON.stringify(this.item.token)}${rest.join("")}}`;
  }

  private log(message: string): void {
    this.link.log(`job ${JSON.stringify(this.item.job)}: ${message}`);
  }
}

function sleepUntil(time: number): Promise<void> {
  return sleep(Math.max(0, time - performance.now()));
}
