// Replays. Each is stored on the server, so every tab shows the same ones: above every view while they matter, and in a view of their own.
import { find, get, post } from "./api.js";
import { ask } from "./dialog.js";
import { h, patch, svg } from "./dom.js";
import { count } from "./format.js";
import { live, poll } from "./live.js";
import { actions, badge, block, button, code, dim, empty, errorOf, heading, href, jobLink, notice, table, when } from "./parts.js";
import { refusals } from "./progress.js";
import { describeWait } from "./waits.js";

const region = document.querySelector("#rollouts");
const [mostShown, newsFor] = [3, 3_600_000];
const mine = new Map(); // what this tab called the jobs of the rollouts that it started

const dismissed = (r) => sessionStorage.getItem(`dismissed ${r.id}`) === r.state;

// watch shows a rollout that this tab has started, in place of its earlier ones that are over.
export function watch(id, what) {
  for (const button of region.querySelectorAll("[data-dismiss]")) button.click();
  mine.set(id, what);
  scrollTo(0, 0);
}

const isNews = (r) => r.state !== "replaying" && Date.now() - new Date(r.changed_at) < newsFor && (r.state !== "finished" || r.died_again > 0);

async function drawRegion() {
  const { items } = await get("rollouts");
  const latest = items.find(isNews); // older ones would only push the view down
  const matters = (r) => r.state === "replaying" || (!dismissed(r) && (mine.has(r.id) || (r.id === latest?.id && isNews(r))));
  const shown = items.filter(matters).slice(0, mostShown);
  const dismiss = (r) => h("button", { type: "button", "data-dismiss": true, onclick(event) {
    sessionStorage.setItem(`dismissed ${r.id}`, r.state);
    event.target.closest("section").remove();
  } }, "Dismiss");
  const whole = await Promise.all(shown.map((r) => get(`rollouts/${r.id}`).catch(() => r)));
  patch(region, whole.filter(matters).map((r) => card(r, r.state !== "replaying" && dismiss(r))));
  region.classList.remove("stale");
}

// The view says what is wrong when the server does not answer.
export const showRollouts = () => poll(() => drawRegion().catch(() => region.classList.add("stale")));

export function rolloutsView({ id }, signal) {
  if (id) {
    const gone = () => empty("There is no such replay", "One that has ended is kept for as long as its jobs.");
    return [heading([h("a", { href: href("replays") }, "Replays"), ` › ${id}`]), live(signal, () => find(`rollouts/${id}`), (r) => (r ? card(r) : gone()))];
  }
  return [
    heading("Replays", "A replay goes on in the workers, whoever started it. Anyone can stop it."),
    live(signal, () => get("rollouts"), ({ items }) => (items.length ? rolloutTable(items) : empty("No replays", "One that has ended is kept for as long as its jobs."))),
  ];
}

function selected({ id, select, selected: n }) {
  const { ids, labels = {}, all, through, group, ...filters } = select;
  if (group && !mine.has(id)) return `the ${select.class} failures of ${[select.graph, select.node].filter(Boolean).join(" › ")}`;
  const pairs = [...Object.entries(filters), ...Object.entries(labels)].map(([name, value]) => `${name} ${value}`);
  return mine.get(id) ?? ([ids && ids.join(", ") + (ids.length < n ? " and more" : ""), ...pairs].filter(Boolean).join(", ") || "all dead letters");
}

const counts = (r) => [
  `${count(r.done)} of ${count(r.selected)} replayed`, `${count(r.succeeded)} succeeded`,
  r.running && `${count(r.running)} still running`, r.died_again && `${count(r.died_again)} died again`,
  r.undone && `${count(r.undone)} undone`, r.ended && `${count(r.ended)} cancelled or ended unseen`, r.refused && `${count(r.refused)} refused`,
  r.already && `${count(r.already)} had moved on already`, r.state !== "replaying" && r.remaining && `${count(r.remaining)} untouched`,
].filter(Boolean).join(" · ");

// Only jobs that have succeeded, or finished their undos, make it green.
function toneOf(r) {
  if (r.died_again || r.state === "halted") return "bad";
  if (r.state === "replaying" || r.state === "settling") return "busy";
  return r.succeeded + (r.undone ?? 0) === r.selected ? "good" : "warn";
}

const stopButton = (r) => r.state === "replaying" && button("Stop…", () => ask({
  title: `Stop the replay of ${selected(r)}?`,
  body: h("p", {}, "No more jobs are handed over, and the rest stay dead. Those that were replayed already go on."),
  confirm: "Stop the replay",
  submit: () => post(`rollouts/${r.id}/stop`).then(() => "Stopped the replay."),
}));

const rolloutTable = (all) => table(all, (r) => r.id, [
  { title: "Replay", cell: (r) => h("a", { class: "id", href: href("replays", { id: r.id }) }, r.id) },
  { title: "State", cell: (r) => badge(r.state, toneOf(r)) },
  { title: "Jobs", cell: (r) => [selected(r), h("small", { class: "dim" }, counts(r))], class: "wide" },
  { title: "Started", cell: (r) => [when(r.started_at), r.by && h("small", { class: "dim" }, r.by)] },
  { title: "", cell: stopButton },
]);

function card(r, control) {
  const title = { replaying: "Replaying", settling: "Replayed, and still running:", finished: r.done ? "Replayed" : "Nothing changed:", halted: "Halted:", stopped: "Stopped:" }[r.state];
  const awaited = (job) => h("p", {}, jobLink(job.id), ": ", job.waits ? describeWait(job.waits[0]) : [job.status, job.due && [" in ", code(job.due.join(", "))]]);
  return h("section", { class: "panel change", "data-key": r.id },
    h("div", { class: `title ${toneOf(r)}` }, h("h2", { role: "status" }, title, " ", selected(r)), dim(counts(r)), actions(stopButton(r), control)),
    outcomeBar(r),
    r.state === "halted" && h("p", {}, `It halted because ${r.reason}. Fix the cause, then replay again.`),
    ["replaying", "settling"].includes(r.state) && r.reason && notice("warn", "It cannot go on just now, and keeps trying", r.reason),
    r.state === "stopped" && h("p", {}, `It was stopped ${r.reason}.`),
    r.awaited && h("div", {}, h("p", { class: "dim" }, r.canaries ? "More follow once these get further:" : "Not yet past the place where they died:"), r.awaited.map(awaited)),
    r.deaths && h("div", { class: "stack" }, h("p", {}, "Died again: ", r.deaths.map(({ id }, i) => [i > 0 && ", ", jobLink(id)])), block(errorOf(r.deaths[0]))),
    refusals(r),
    h("small", { class: "dim" }, h("a", { href: href("replays", { id: r.id }) }, r.id), " · started ", when(r.started_at), r.by && ` by ${r.by}`,
      r.fresh && " · fresh", r.edits && ` · edits ${r.edits.join(", ")}`));
}

function outcomeBar(r) {
  let x = 0;
  const part = ([tone, n]) => svg("rect", { class: tone, x: (x += n) - n, width: n, height: 1 });
  const parts = [["good", r.succeeded + (r.undone ?? 0)], ["busy", r.running], ["bad", r.died_again], ["warn", r.refused + r.already + (r.ended ?? 0)]];
  return svg("svg", { class: "outcomes", viewBox: `0 0 ${r.selected} 1`, preserveAspectRatio: "none", "aria-hidden": "true" }, parts.map(part));
}
