import { answer } from "./answer.js";
import { find, get } from "./api.js";
import { discard } from "./discard.js";
import { h } from "./dom.js";
import { effectButton, effectName, sentAt } from "./effects.js";
import { count, words } from "./format.js";
import { drawGraph } from "./graph.js";
import { cancel, canCancel, erase } from "./job-actions.js";
import { lineLink } from "./lines.js";
import { live } from "./live.js";
import { actions, badge, block, button, code, dim, empty, facts, href, jobLink, json, labelLinks, notice, panel, table, when } from "./parts.js";
import { replay } from "./replay.js";
import { resolve } from "./resolve.js";
import { scheduleLink } from "./schedules.js";
import { stepsPanel } from "./steps.js";
import { timeline } from "./timeline.js";
import { undosPanel } from "./undos.js";
import { usagePanel } from "./usage.js";
import { waitsNotice } from "./waits.js";
import { forPage } from "./wording.js";

export function jobView({ id }, signal) {
  async function load() {
    // If Redis has lost a dead job, its dead letter is all there is.
    const job = (await find("job", { id })) ?? (await get("dead-letter", { id }).catch(() => null));
    return { job, shape: job?.version && (await find(`graphs/${job.graph}/${job.version}`)) }; // a deploy can change it
  }
  const unknown = () => [
    empty([code(id), " is unknown or still queued"], "No worker has seen this id, or its retention has ended. It will appear here if a worker starts it. ",
      h("a", { href: href("jobs", { search: id }) }, "Search for it"), "."),
    actions(button("Cancel job…", () => cancel([id]))),
  ];
  return live(signal, load, ({ job, shape }) => (job ? jobPage(job, shape) : unknown()));
}

function jobPage(job, shape) {
  return [
    h("div", { class: "title" }, h("h1", { class: "id" }, job.id), badge(job.status), jobActions(job)),
    facts(
      ["Graph", job.graph && [h("a", { href: href("jobs", { graph: job.graph }) }, job.graph), job.version && dim(` version ${job.version}`)]],
      ["Queue", job.queue], ["Priority", job.priority], ["Labels", job.labels && labelLinks(job.labels)],
      ["Order key", job.order_key && lineLink(job.graph, job.order_key)], ["Tenant", job.tenant],
      ["Schedule", job.schedule && [scheduleLink(job.schedule), dim(` for ${job.scheduled_at}`)]],
      ["Parent", job.parent && jobLink(job.parent)], ["Children", job.children && children(job.children)],
      ["Enqueued", when(job.enqueued_at)], ["Due", when(job.wakes_at)], ["Ended", when(job.ended_at)]),
    job.erased_at && notice("plain", ["Its data was erased ", when(job.erased_at)], "Its id and its keys still deduplicate."),
    job.skipped_for && notice("plain", "It was skipped", jobLink(job.skipped_for), " has the same order key, and was kept instead."),
    job.undoing && notice("warn", "It is being undone", `It will not go forward again, and ends ${job.undoing} once its undos are done.`),
    job.failure && failure(job.failure),
    job.checkpoint_missing && notice("warn", "Redis has lost this job's checkpoint", "Only a fresh replay can run it, and that may repeat its effects."),
    job.waits && waitsNotice(job.waits),
    job.questions?.map((q) => notice("asks", [code(q.name), " waits for an answer"],
      h("div", { class: "title" }, h("p", {}, q.text), actions(button("Answer…", () => answer(job, q), "primary"))))),
    panel("Graph", shape ? drawGraph(job, shape) : dim("No worker has published this graph, so it cannot be drawn.")),
    job.undos && undosPanel(job),
    job.effects && effects(job),
    job.usage && usagePanel(job),
    job.steps && stepsPanel(job),
    h("div", { class: "columns" }, panel("Timeline", timeline(job)), h("div", { class: "stack" }, data(job))),
  ];
}

const mostChildren = 20;
const children = (ids) => [ids.slice(0, mostChildren).map((id) => [jobLink(id), " "]), ids.length > mostChildren && dim(`and ${count(ids.length - mostChildren)} more`)];

function jobActions(job) {
  const one = { ids: [job.id] };
  if (job.status === "dead") {
    return actions(button("Erase…", () => erase(one, job.id)), button("Discard…", () => discard(one, job.id)),
      button("Replay…", () => replay(one, job.id), "primary"));
  }
  if (canCancel(job)) return actions(button("Cancel job…", () => cancel([job.id], job)));
  return !job.erased_at && actions(button("Erase…", () => erase(one, job.id)));
}

function failure(f) {
  const title = [f.node ? `Failed in ${f.node}` : "Failed", "index" in f && `, item ${f.index}`, `: ${words(f.class)}`];
  return notice("bad", title, !f.detail?.startsWith(f.message) && h("p", {}, forPage(f.message)), f.detail && block(forPage(f.detail)));
}

const mostEffects = 1000;

function effects(job) {
  const openFirst = job.effects.toSorted((a, b) => (b.state === "uncertain") - (a.state === "uncertain"));
  const control = (effect) => job.status === "dead" && effectButton(effect, () => resolve({ ids: [job.id] }, job.id, effect));
  return panel("Effects",
    table(openFirst.slice(0, mostEffects), (effect) => effect.key, [
      { title: "Effect", cell: effectName },
      { title: "Status", cell: (effect) => badge(effect.status) },
      { title: "Sent", cell: sentAt },
      { title: "Key", cell: (effect) => code(effect.key) },
      { title: "Result", cell: (effect) => effect.result_size ? dim(`${count(effect.result_size)} bytes, not kept`) : "result" in effect && code(JSON.stringify(effect.result).slice(0, 300)) },
      { title: "", cell: control },
    ]),
    job.effects.length > mostEffects && dim(`${count(job.effects.length - mostEffects)} more are not shown.`));
}

function data(job) {
  return [
    "output" in job && panel("Output", json(job.output)),
    "state" in job && panel("State", json(job.state)),
    "input" in job && panel("Input", json(job.input)),
    job.input_size && panel("Input", dim(`This is the start of ${count(job.input_size)} bytes. A finished job keeps no more.`), block(job.input_start ?? "")),
    job.input_bytes && panel("Input, which is not JSON", block(atob(job.input_bytes))),
  ];
}
