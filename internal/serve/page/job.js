import { find, get, post } from "./api.js";
import { ask } from "./dialog.js";
import { discard } from "./discard.js";
import { h } from "./dom.js";
import { words } from "./format.js";
import { drawGraph } from "./graph.js";
import { live } from "./live.js";
import { actions, badge, block, button, code, dim, empty, facts, href, json, notice, panel, table, when } from "./parts.js";
import { answer } from "./questions.js";
import { replay } from "./replay.js";
import { resolve } from "./resolve.js";
import { timeline } from "./timeline.js";

export function jobView({ id }, signal) {
  let shape;
  async function load() {
    // If Redis has lost a dead job, its dead letter is all there is.
    const job = (await find("job", { id })) ?? (await get("dead-letter", { id }).catch(() => null));
    if (job?.version && shape?.version !== job.version) shape = await find(`graphs/${job.graph}/${job.version}`);
    return job;
  }
  const unknown = () => empty([code(id), " is unknown or still queued"],
    "No worker has seen this id, or its retention has ended. It will appear here if a worker starts it.");
  return live(signal, load, (job) => (job ? jobPage(job, shape) : unknown()));
}

function jobPage(job, shape) {
  return [
    h("div", { class: "title" }, h("h1", { class: "id" }, job.id), badge(job.status), jobActions(job)),
    facts(
      ["Graph", job.graph && [h("a", { href: href("jobs", { graph: job.graph }) }, job.graph), job.version && dim(` version ${job.version}`)]],
      ["Queue", job.queue], ["Enqueued", when(job.enqueued_at)], ["Due", when(job.wakes_at)], ["Ended", when(job.ended_at)]),
    job.failure && failure(job.failure),
    job.checkpoint_missing && notice("warn", "Redis has lost this job's checkpoint", "Only a fresh replay can run it, and that may repeat its effects."),
    job.status === "waiting" && whyWaiting(job),
    job.questions?.map((q) => notice("asks", "It waits for an answer",
      h("div", { class: "title" }, h("p", {}, q.text), actions(button("Answer…", () => answer(job, q), "primary"))))),
    panel("Graph", shape ? drawGraph(job, shape) : dim("No worker has published this graph, so it cannot be drawn.")),
    job.effects && effects(job),
    h("div", { class: "columns" }, panel("Timeline", timeline(job)), h("div", { class: "stack" }, data(job))),
  ];
}

function jobActions(job) {
  const one = { ids: [job.id] };
  if (job.status === "dead") {
    return actions(button("Discard…", () => discard(one, job.id)), button("Replay…", () => replay(one, job.id), "primary"));
  }
  return ["queued", "running", "waiting", "paused"].includes(job.status) && actions(button("Cancel job…", () => cancel(job)));
}

function failure(f) {
  const title = [f.node ? `Failed in ${f.node}` : "Failed", `: ${words(f.class)}`];
  return notice("bad", title, !f.detail?.startsWith(f.message) && h("p", {}, f.message), f.detail && block(f.detail));
}

function whyWaiting(job) {
  const last = job.history?.at(-1);
  if (last?.kind === "retry") return notice("warn", `It will try ${last.node} again`, last.message);
  return notice("warn", "It waits, and spends no attempts", "It is delayed, sleeps, or needs a ",
    h("a", { href: href("dependencies") }, "dependency"), " that lets no call through.");
}

function effects(job) {
  const outcome = (effect) => (effect.status === "in_doubt" && job.status === "dead"
    ? button("Resolve…", () => resolve({ ids: [job.id] }, job.id, effect), "primary")
    : "result" in effect && code(JSON.stringify(effect.result).slice(0, 300)));
  return panel("Effects", table(job.effects, (effect) => effect.key, [
    { title: "Effect", cell: (effect) => [effect.name, effect.node !== effect.name && dim(` in ${effect.node}`)] },
    { title: "Status", cell: (effect) => badge(effect.status) },
    { title: "Called", cell: (effect) => when(effect.at) },
    { title: "Key", cell: (effect) => code(effect.key) },
    { title: "Result", cell: outcome },
  ]));
}

function data(job) {
  return [
    "output" in job && panel("Output", json(job.output)),
    "state" in job && panel("State", json(job.state)),
    "input" in job && panel("Input", json(job.input)),
    job.input_bytes && panel("Input, which is not JSON", block(atob(job.input_bytes))),
  ];
}

const cancel = ({ id }) => ask({
  title: ["Cancel ", code(id), "?"],
  body: h("p", {}, "The job ends for good and cannot be replayed. Effects that have happened are not undone."),
  confirm: "Cancel the job",
  danger: true,
  submit: () => post("job/cancel", { id }).then(() => `Cancelled ${id}.`),
});
