import { post } from "./api.js";
import { chart } from "./chart.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { loadQueues, samplesOf } from "./fleet.js";
import { count, plural } from "./format.js";
import { live } from "./live.js";
import { actions, badge, button, code, dim, empty, heading, href, notice, when } from "./parts.js";
import { tasksPanel } from "./tasks.js";

const figures = [
  { field: "ready", tone: "plain", link: (queue) => href("jobs", { queue, status: "queued" }) },
  { field: "running", tone: "busy", link: (queue) => href("jobs", { queue, status: "running" }) },
  { field: "waiting", tone: "warn", link: (queue) => href("jobs", { queue, status: "waiting" }) },
  { field: "paused", tone: "asks", link: (queue) => href("questions", { queue }) },
  { field: "dead", tone: "bad", link: (queue) => href("dead-letters", { queue }) },
];

export function queuesView(_, signal) {
  const none = () => empty("No queues yet", "One appears with its first job or worker. Try ", code("enqueue GRAPH '{}'"), ".");
  return [
    h("div", { class: "title" },
      heading("Queues", "Waiting jobs are between tries, delayed, in line or with a taker. Paused jobs wait for an answer."),
      actions(h("a", { href: href("lines") }, "Lines"), h("a", { href: href("tenants") }, "Tenants"))),
    live(signal, loadQueues, (queues) => (queues.length ? queues.map(queueCard) : none())),
    tasksPanel(signal),
  ];
}

function queueCard(q) {
  return h("section", { class: "panel", "data-key": q.queue, "data-row": true },
    h("div", { class: "title" },
      h("h2", { class: "id" }, q.queue),
      q.queue_paused && badge("queue paused", "warn"),
      dim(plural(q.workers, "worker"), q.oldest_ready && [" · oldest ready job enqueued ", when(q.oldest_ready)], parts(q)),
      actions(q.queue_paused ? button("Resume…", () => resume(q), "primary") : button("Pause…", () => pause(q)))),
    warning(q),
    q.blocked_lines > 0 && h("p", {}, badge("blocked", "bad"), " A dead job holds up ", h("a", { href: href("lines") }, plural(q.blocked_lines, "line")), "."),
    h("div", { class: "queue" }, h("div", { class: "figures" }, figures.map((f) => figure(q, f))), chart(samplesOf(q.queue), figures)));
}

const parts = (q) => [[q.ready_high, "ready with high priority"], [q.ready_low, "ready with low priority"], [q.in_line, "in line"]]
  .map(([n, what]) => n > 0 && ` · ${count(n)} ${what}`);

function figure(q, { field, tone, link }) {
  const attributes = { class: `figure ${tone} ${q[field] ? "" : "zero"}`, href: link(q.queue) };
  return h("a", attributes, h("b", {}, count(q[field])), h("span", {}, field));
}

function warning(q) {
  if (q.workers === 0) {
    return q.demand > 0 && notice("warn", "No worker serves this queue", "Its jobs stay safe until one starts with ", code(`--queue ${q.queue}`), ".");
  }
  return q.missing_graphs.length > 0 && notice("warn", `No worker has the graph ${q.missing_graphs.join(" or ")}`,
    "Deploy it or check its spelling. After the workers' grace period its jobs become dead letters.");
}

const pause = ({ queue }) => ask({
  title: `Pause the queue ${queue}?`,
  body: h("p", {}, "No job starts until you resume it. Running jobs go on until they next wait, and new jobs are still accepted."),
  confirm: "Pause",
  submit: () => post(`queues/${queue}/pause`).then(() => `Paused ${queue}.`),
});

const resume = ({ queue, ready }) => ask({
  title: `Resume the queue ${queue}?`,
  body: h("p", {}, `Workers will start on ${plural(ready, "ready job")}.`),
  confirm: "Resume",
  submit: () => post(`queues/${queue}/resume`).then(() => `Resumed ${queue}.`),
});
