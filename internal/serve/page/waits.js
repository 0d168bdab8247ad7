// What a task or a job waits for, in words.
import { h } from "./dom.js";
import { count, words } from "./format.js";
import { button, code, dim, href, jobLink, notice, when } from "./parts.js";
import { sendSignal } from "./signals.js";

export function describeWait(w) {
  const left = new Date(w.until) - Date.now();
  const time = left >= 500 ? [when(w.until), left > 60_000 && dim(` (${new Date(w.until).toLocaleString("en-GB")})`)] : "now";
  const dependency = h("a", { href: href("dependencies") }, w.dependency, w.per && ` for ${w.per}`);
  const text = {
    retry: ["retries ", time, `, after attempt ${w.attempt} failed`, w.class && ` as ${words(w.class)}`],
    sleep: ["sleeps, and wakes ", time],
    signal: ["waits for the signal ", w.signals?.map((name, i) => [i > 0 && " or ", code(name)]), ", under the key ", code(w.key), w.until && [", and expires ", time]],
    task: [taskWait(w, dependency, time), w.progress !== undefined && ["; its progress is ", code(JSON.stringify(w.progress).slice(0, 300))]],
    dependency: ["waits for the dependency ", dependency, ", and asks again ", time],
    business_key: ["waits for another job's call under the same business key, and looks again ", time],
    open_call: ["has a call that may still land, and asks the provider about it ", time],
    outage: ["tries again ", time],
    delay: ["is delayed, and starts ", time],
    missing_graph: ["waits for a worker with its graph, and is offered again ", time],
    dead_letter: ["tries to store its dead letter again ", time],
    line: w.behind ? ["waits in the line of ", code(w.key), ", where ", jobLink(w.behind), w.blocked ? " is dead, and must be replayed or discarded first" : " has the turn"]
      : ["joins the line of ", code(w.key), " once no earlier job of its graph is left in NATS"],
    debounce: ["starts ", time, ", unless a newer job of ", code(w.key), " comes first"],
    slot: "has its turn, and waits for a slot",
    queue_paused: ["waits for its ", h("a", { href: href("queues") }, "queue"), ", which is paused"],
    no_worker: "waits for a worker, and its queue has none",
  }[w.reason] ?? `waits (${w.reason})`;
  return [w.node ? code(w.node) : "The job", " ", text, w.message && dim(`: ${w.message}`)];
}

function taskWait(w, dependency, time) {
  if (w.taken_at) return ["has the task ", code(w.task), " with a taker, who took it ", when(w.taken_at), w.until && [", and times out ", time]];
  if (w.dependency) return ["has the task ", code(w.task), " held back by the dependency ", dependency];
  return [w.message ? "has the task " : "waits for a taker of the task ", code(w.task)];
}

const mostListed = 5;

export function waitsNotice(waits) {
  const list = (some) => some.map((w) => h("p", {}, describeWait(w), w.signals && [" ", button("Send…", () => sendSignal(w))]));
  const rest = waits.slice(mostListed);
  return notice("warn", "What it waits for", list(waits.slice(0, mostListed)),
    rest.length > 0 && h("details", {}, h("summary", {}, `${count(rest.length)} more`), list(rest)));
}
