// All schedules, and one with its runs.
import { find, get } from "./api.js";
import { valuesOf } from "./dialog.js";
import { h } from "./dom.js";
import { count, plural, words } from "./format.js";
import { live } from "./live.js";
import { actions, badge, button, code, dim, empty, facts, heading, href, jobLink, json, notice, panel, table, when } from "./parts.js";
import { create, scheduleActions } from "./schedule-actions.js";

export const scheduleLink = (name) => h("a", { class: "id", href: href("schedule", { name }) }, name);

const status = (s) => (s.failing ? badge("failing", "bad") : badge(s.status, s.status === "active" ? "good" : "warn"));
const timing = (s) => (s.cron ? [code(s.cron), dim(` ${s.zone}`)] : `every ${s.every}`);

export function schedulesView({ search, failing, after }, signal) {
  const none = () => empty("No schedules", search || failing ? "None match this search."
    : ["A graph declares them under ", code("schedules"), ", and you can create others here."]);
  const chip = (value, title) => h("a", { href: href("schedules", { search, failing: value }), "aria-current": value === failing && "true" }, title);
  function onsubmit(event) {
    event.preventDefault();
    location.hash = href("schedules", { failing, search: valuesOf(event.target).search.trim() });
  }
  return [
    h("div", { class: "title" }, heading("Schedules", "Any worker fires them, and so does this server."), actions(button("Create a schedule…", create))),
    h("form", { class: "search", onsubmit },
      h("input", { name: "search", value: search, placeholder: "part of a name", "aria-label": "part of a name", spellcheck: "false" }), h("button", {}, "Search")),
    h("div", { class: "chips" }, chip(undefined, "all"), chip("true", "failing")),
    live(signal, () => get("schedules", { search, failing, after }), ({ items, more }) => [
      items.length ? scheduleTable(items) : none(),
      more && h("a", { href: href("schedules", { search, failing, after: items.at(-1).name }) }, "More schedules →"),
    ]),
  ];
}

const scheduleTable = (schedules) => table(schedules, (s) => s.name, [
  { title: "Name", cell: (s) => scheduleLink(s.name) },
  { title: "Status", cell: status },
  { title: "Graph", cell: (s) => s.graph },
  { title: "When", cell: timing },
  { title: "Next", cell: (s) => s.status === "active" && when(s.next[0]) },
  { title: "Last run", cell: ({ runs: [run] }) => run && [badge(run.status), " ", dim(when(run.ended_at))], class: "wide" },
]);

export function scheduleView({ name }, signal) {
  const unknown = () => empty(["There is no schedule ", code(name)], h("a", { href: href("schedules") }, "See all schedules"), ".");
  return live(signal, () => find("schedule", { name }), (s) => (s ? schedulePage(s) : unknown()));
}

function schedulePage(s) {
  return [
    h("div", { class: "title" }, h("h1", { class: "id" }, s.name), status(s), scheduleActions(s)),
    facts(
      ["When", timing(s)], ["Jitter", s.jitter], ["Overlap", s.overlap], ["Catch up", s.catch_up], ["Graph", s.graph], ["Queue", s.queue],
      ["Priority", s.priority], ["Last succeeded", when(s.last_success_at) ?? "never"], ["Yet to start", s.waiting > 0 && plural(s.waiting, "run")]),
    s.failing && notice("bad", "It has stopped succeeding", "Its last run died, or two times have come with no run succeeding."),
    s.paused_by && notice("warn", `Paused by ${s.paused_by}`, "Its times are skipped until it is resumed, whatever is deployed."),
    s.status === "removed" && notice("warn", "Its graph no longer declares it", "It fires again if a worker brings it back."),
    h("div", { class: "columns" },
      s.next.length > 0 && panel("Next times", s.next.map((time) => h("p", {}, code(time), " ", dim(when(time))))),
      s.input && panel("Input", json(s.input))),
    s.runs.length > 0 && panel("Runs", runTable(s.runs)),
    s.skipped && panel("Skipped", skipTable(s.skipped)),
  ];
}

const runTable = (runs) => table(runs, (run) => run.id, [
  { title: "Job", cell: (run) => jobLink(run.id) },
  { title: "Status", cell: (run) => badge(run.status) },
  { title: "Ended", cell: (run) => when(run.ended_at) },
  { title: "Cause", cell: (run) => run.cause && words(run.cause), class: "wide" },
]);

const reasons = {
  overlap: "An earlier run was unfinished: ",
  missed: "Nothing could fire it in time.",
  paused: "The schedule was paused.",
  removed: "Its graph did not declare it.",
  changed: "The schedule got other times.",
};

const skipTable = (skips) => table(skips, (skip) => skip.from, [
  { title: "From", cell: (skip) => code(skip.from) },
  { title: "To", cell: (skip) => code(skip.to) },
  { title: "Times", cell: (skip) => count(skip.count), class: "number" },
  { title: "Reason", cell: (skip) => [reasons[skip.reason] ?? skip.reason, skip.job && jobLink(skip.job)], class: "wide" },
]);
