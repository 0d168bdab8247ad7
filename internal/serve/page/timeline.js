import { h } from "./dom.js";
import { clock, nanos, words } from "./format.js";
import { code, dim, notice, toneOf } from "./parts.js";
import { forPage } from "./wording.js";

export function timeline(job) {
  const enqueued = job.enqueued_at ? [{ kind: "enqueued", at: job.enqueued_at }] : [];
  const events = [...enqueued, ...(job.history ?? [])];
  if (job.status === "succeeded") events.splice(job.erased_at ? -1 : events.length, 0, { kind: "job_ended", status: job.status, at: job.ended_at });
  const day = (event) => event && new Date(event.at).toDateString();
  const cut = job.history_cut && notice("warn", "This history is cut", "Of the events before the last 200, only what people did was kept.");
  return [cut, h("ol", { class: "timeline" }, events.map((event, i) => [
    day(event) !== day(events[i - 1]) && h("li", { class: "day" }, day(event)),
    entry(event.kind === "job_ended" ? ending(event, events[i - 1]) : event),
  ]))];
}

// An ending repeats the failure before it.
const ending = ({ at, status, message }, before) => ({ at, kind: status, message: message !== before?.message && message });

function entry(event) {
  const particulars = [
    event.class,
    event.attempt > (event.class ? 0 : 1) && `attempt ${event.attempt}`,
    event.took_ns && `took ${nanos(event.took_ns)}`,
    event.wait_ns && `next in ${nanos(event.wait_ns)}`,
    event.by && `by ${event.by}`,
  ];
  return h("li", { class: toneOf(event.kind) },
    h("time", { datetime: event.at }, clock(event.at, { hour: "2-digit", minute: "2-digit", second: "2-digit", fractionalSecondDigits: 3 })),
    h("div", {},
      event.node && [code(event.node), " "],
      h("b", {}, words(event.kind.replace(/^node_/, ""))), " ",
      dim(particulars.filter(Boolean).join(", ")),
      event.message && h("p", { class: "dim" }, forPage(event.message))));
}
