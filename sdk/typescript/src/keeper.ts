// The keeper's thread makes all of the takers' requests, so a task is kept alive from the moment that it is
// taken until its finish is accepted, whatever blocks the handlers' thread.

import { setTimeout as sleep } from "node:timers/promises";
import { parentPort } from "node:worker_threads";

import { hasStatus, send } from "./api";
import { Lease, type Link } from "./lease";
import { Mailbox } from "./mailbox";
import { decideStart, Start, Stop, type Item, type Opening, type Order, type Report } from "./messages";

/** A take is never aborted, since its reply may hold a task. So this is how long a shutdown waits for one. */
const takeWait = "2s";
const takeLimitMs = 30_000;
/** A reply that takes longer may have waited for a frozen process, while its tasks went to others. */
const lateReplyMs = 4000;
const outageLogGapMs = 30_000;

class Keeper implements Link {
  private readonly leases = new Map<string, Lease>();
  private draining = false;
  private outageLoggedAt = -Infinity;

  constructor(private readonly opening: Opening) {}

  obey(order: Order): void {
    switch (order.kind) {
      case "take":
        void this.take(order.max).then((report) => this.report(report));
        break;
      case "drain":
        this.draining = true;
        break;
      case "progress":
        this.leases.get(order.token)?.report(new Mailbox(order.memory));
        break;
      case "finish":
        void this.leases.get(order.token)?.finish(order.ending).then(() => {
          this.leases.delete(order.token);
          this.report({ kind: "finished", token: order.token });
        });
    }
  }

  post(verb: string, body: string, limitMs: number): Promise<string> {
    return send(this.opening.server, { route: `tasks/${verb}`, body, limitMs });
  }

  log(message: string): void {
    this.report({ kind: "log", message });
  }

  logOutage(error: unknown): void {
    if (performance.now() - this.outageLoggedAt < outageLogGapMs) return;
    this.outageLoggedAt = performance.now();
    this.log(`${(error as Error).message}; trying again`);
  }

  private report(report: Report): void {
    this.opening.port.postMessage(report);
  }

  private async take(max: number): Promise<Report> {
    try {
      const asked = Date.now();
      const reply = await this.post("take", JSON.stringify({ name: this.opening.name, max, wait: takeWait }), takeLimitMs);
      const { items } = JSON.parse(reply) as { items: Item[] };
      if (!this.draining) return await this.keep(reply, items, Date.now() - asked > lateReplyMs);
      await Promise.all(items.map((item) => new Lease(this, item).finish({ unstarted: true })));
    } catch (error) {
      if (hasStatus(error, 400, 401, 403)) return { kind: "refused", message: error.message, status: error.status };
      this.logOutage(error);
      await sleep(250 + 500 * Math.random());
    }
    return { kind: "taken", reply: '{"items": []}', stops: new Int32Array(), starts: new Int32Array(), startBy: [] };
  }

  private async keep(reply: string, items: Item[], late: boolean): Promise<Report> {
    const shared = () => new Int32Array(new SharedArrayBuffer(items.length * Int32Array.BYTES_PER_ELEMENT));
    const [stops, starts] = [shared(), shared()];
    const startBy = items.map(async (item, i) => {
      const lease = new Lease(this, item);
      const stop = (why: Stop) => {
        const first = Atomics.compareExchange(stops, i, Stop.No, why) === Number(Stop.No);
        if (first) this.report({ kind: "stopped", token: item.token });
      };
      this.leases.set(item.token, lease);
      if (late) await lease.confirm(stop);
      // One that has had a beat cannot be given back.
      void lease.keep(stop, () => !late && decideStart(starts, i, Start.GivenBack));
      return late ? Infinity : Date.now() + lease.startWithinMs;
    });
    return { kind: "taken", reply, stops, starts, startBy: await Promise.all(startBy) };
  }
}

parentPort?.on("message", (opening: Opening) => {
  const keeper = new Keeper(opening);
  opening.port.on("message", (order: Order) => keeper.obey(order));
});
