import { get } from "./api.js";
import { valuesOf } from "./dialog.js";
import { h } from "./dom.js";
import { live } from "./live.js";
import { badge, dim, empty, heading, href, jobLink, more, table, when } from "./parts.js";

const statuses = ["dead", "paused", "running", "waiting", "queued", "succeeded", "cancelled", "discarded"];

export function jobsView({ status, graph, queue, limit }, signal) {
  const filter = { status, graph, queue };
  const none = () => empty(status ? `No ${status} jobs` : "No jobs",
    graph || queue ? "None match this graph and queue. " : "", "A job is listed from when a worker first sees it until its retention ends.");
  return [
    heading("Jobs"),
    filters(filter),
    live(signal, () => get("jobs", { ...filter, limit }), (list) => (list.items.length ? [jobTable(list.items), more(list, "jobs", filter)] : none())),
  ];
}

function filters(filter) {
  const chip = (status) => h("a", { href: href("jobs", { ...filter, status }), "aria-current": status === filter.status && "true" }, status ?? "all");
  const input = (name) => h("input", { name, value: filter[name], placeholder: name, "aria-label": `Only this ${name}`, size: 10 });
  function onsubmit(event) {
    event.preventDefault();
    const { graph, queue } = valuesOf(event.target);
    location.hash = href("jobs", { status: filter.status, graph: graph.trim(), queue: queue.trim() });
  }
  return h("div", { class: "title" },
    h("div", { class: "chips" }, [undefined, ...statuses].map(chip)),
    h("form", { class: "actions", onsubmit }, input("graph"), input("queue"), h("button", {}, "Filter")));
}

const jobTable = (jobs) => table(jobs, (job) => job.id, [
  { title: "Id", cell: (job) => jobLink(job.id) },
  { title: "Status", cell: (job) => badge(job.status) },
  { title: "Graph", cell: (job) => job.graph },
  { title: "Queue", cell: (job) => job.queue },
  { title: "Enqueued", cell: (job) => when(job.enqueued_at) },
  { title: "Note", cell: note, class: "wide" },
]);

function note(job) {
  if (job.failure) return job.failure.message;
  if (job.questions) return job.questions[0].text;
  if (job.wakes_at) return dim("due ", when(job.wakes_at));
  return job.ended_at && dim("ended ", when(job.ended_at));
}
