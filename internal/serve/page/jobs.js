import { get } from "./api.js";
import { valuesOf } from "./dialog.js";
import { h } from "./dom.js";
import { plural } from "./format.js";
import { cancel, canCancel, erase } from "./job-actions.js";
import { live } from "./live.js";
import { actions, badge, button, dim, empty, heading, href, jobLink, labelLinks, pager, table, when } from "./parts.js";
import { describeWait } from "./waits.js";
import { forPage } from "./wording.js";

const statuses = ["dead", "paused", "running", "waiting", "queued", "succeeded", "cancelled", "discarded", "undone", "skipped"];
const periods = { "": "any time", 1: "last hour", 24: "last day", 168: "last week" };

// Several labels have commas between them. A comma that no key follows belongs to a value.
const pairsOf = (text) => text?.split(/,\s*(?=[\w-]+=)/);

export function jobsView({ status, graph, queue, label, search, hours, after }, signal) {
  const filter = { status, graph, queue, label, search, hours };
  const since = () => hours && new Date(Date.now() - hours * 3_600_000).toISOString();
  const load = () => get("jobs", { status, graph, queue, search, after, label: pairsOf(label), since: since() });
  const none = () => empty(status ? `No ${status} jobs` : "No jobs",
    graph || queue || label || search || hours ? "None match this search. " : "", "A job is listed from when it is enqueued until its retention ends.");
  return [
    heading("Jobs", "The latest to be enqueued come first."),
    filters(filter),
    live(signal, load, (list) => [
      list.items.length ? [changes(list.items, filter), jobTable(list.items)] : none(),
      list.unsearched && dim(list.unsearched), pager(list, "jobs", { ...filter, after }),
    ]),
  ];
}

function filters(filter) {
  const chip = (status) => h("a", { href: href("jobs", { ...filter, status }), "aria-current": status === filter.status && "true" }, status ?? "all");
  const input = (name, about, size) => h("input", { name, value: filter[name], placeholder: about, "aria-label": about, size, spellcheck: "false" });
  const period = ([hours, name]) => h("option", { value: hours, selected: hours === (filter.hours ?? "") }, name);
  function onsubmit(event) {
    event.preventDefault();
    const typed = Object.entries(valuesOf(event.target)).map(([name, value]) => [name, value.trim()]);
    location.hash = href("jobs", { status: filter.status, ...Object.fromEntries(typed) });
  }
  return [
    h("form", { class: "search", onsubmit },
      input("search", "part of an id", 16), input("label", "label=value", 18), input("graph", "graph", 10), input("queue", "queue", 10),
      h("select", { name: "hours", "aria-label": "Enqueued" }, ["", "1", "24", "168"].map((hours) => period([hours, periods[hours]]))),
      h("button", {}, "Search")),
    h("div", { class: "chips" }, [undefined, ...statuses].map(chip)),
  ];
}

// An erasure goes by labels alone, so it is offered only where they are the whole search.
function changes(jobs, { label, ...rest }) {
  const labels = () => Object.fromEntries(pairsOf(label).map((pair) => pair.match(/^([^=]*)=(.*)$/s).slice(1)));
  const offered = [
    label && !Object.values(rest).some(Boolean) && button("Erase all with this label…", () => erase({ labels: labels() }, `every job with ${label}`)),
    jobs.length > 1 && jobs.every(canCancel) && button(`Cancel these ${plural(jobs.length, "job")}…`, () => cancel(jobs.map(({ id }) => id))),
  ].filter(Boolean);
  return offered.length > 0 && actions(offered);
}

const jobTable = (jobs) => table(jobs, (job) => job.id, [
  { title: "Id", cell: (job) => jobLink(job.id) },
  { title: "Status", cell: (job) => badge(job.status) },
  { title: "Graph", cell: (job) => job.graph },
  { title: "Queue", cell: (job) => job.queue },
  { title: "Enqueued", cell: (job) => when(job.enqueued_at) },
  { title: "Note", cell: (job) => [note(job), job.labels && h("small", {}, labelLinks(job.labels))], class: "wide" },
  { title: "", cell: (job) => canCancel(job) && button("Cancel…", () => cancel([job.id])) },
]);

function note(job) {
  if (job.erased_at) return dim("erased ", when(job.erased_at));
  if (job.undoing && job.status !== "dead") return ["is being undone", job.waits && [": ", describeWait(job.waits[0])]];
  if (job.failure) return forPage(job.failure.message);
  if (job.skipped_for) return ["skipped in favour of ", jobLink(job.skipped_for)];
  if (job.questions) return job.questions[0].text;
  if (job.waits) return describeWait(job.waits[0]);
  if (job.wakes_at) return dim("due ", when(job.wakes_at));
  return job.ended_at && dim("ended ", when(job.ended_at));
}
