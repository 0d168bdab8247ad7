// The frame: which view is shown, and the counts beside the views' names.
import { find } from "./api.js";
import { deadLettersView } from "./dead-letters.js";
import { dependenciesView } from "./dependencies.js";
import { h, patch } from "./dom.js";
import { doubtsView } from "./doubts.js";
import { loadQueues, total } from "./fleet.js";
import { count } from "./format.js";
import { groupView } from "./group.js";
import { jobView } from "./job.js";
import { jobsView } from "./jobs.js";
import { listenToKeys } from "./keys.js";
import { linesView, lineView, tenantsView } from "./lines.js";
import { poll } from "./live.js";
import { empty, href } from "./parts.js";
import { questionsView } from "./questions.js";
import { queuesView } from "./queues.js";
import { rolloutsView, showRollouts } from "./rollouts.js";
import { schedulesView, scheduleView } from "./schedules.js";
import { signalsView } from "./signals.js";
import { drawOperator, signInView } from "./sign-in.js";

// A view is a function of the address's query, and of a signal that aborts when the reader leaves.
const views = {
  queues: { title: "Queues", show: queuesView },
  jobs: { title: "Jobs", show: jobsView },
  "dead-letters": { title: "Dead letters", show: deadLettersView, counts: "dead", tone: "bad" },
  questions: { title: "Questions", show: questionsView, counts: "paused", tone: "asks" },
  doubts: { title: "In doubt", show: doubtsView },
  dependencies: { title: "Dependencies", show: dependenciesView },
  replays: { title: "Replays", show: rolloutsView },
  signals: { title: "Signals", show: signalsView },
  schedules: { title: "Schedules", show: schedulesView },
  schedule: { title: "Schedule", show: scheduleView, under: "schedules" },
  lines: { title: "Lines", show: linesView, under: "queues" },
  line: { title: "Line", show: lineView, under: "queues" },
  tenants: { title: "Tenants", show: tenantsView, under: "queues" },
  job: { title: "Job", show: jobView, under: "jobs" },
  group: { title: "Dead letters", show: groupView, under: "dead-letters" },
};
const missing = { title: "Not found", show: () => empty("There is no such view", "Choose one from the top of the page.") };
const tabs = Object.keys(views).filter((name) => !views[name].under);

const main = document.querySelector("main");
let leaving = new AbortController();
let currentTab;
let queues = [];

function show(title, view) {
  leaving.abort();
  leaving = new AbortController();
  document.title = `${title} · Cairn`;
  document.querySelector("dialog[open]")?.close();
  main.replaceChildren(h("div", { class: "stack" }, view(leaving.signal)));
  (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
  scrollTo(0, 0);
}

function route() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  const name = path || tabs[0];
  const view = Object.hasOwn(views, name) ? views[name] : missing;
  currentTab = view.under ?? name;
  drawTabs();
  show(view.title, (signal) => view.show(Object.fromEntries(new URLSearchParams(query)), signal));
}

function drawTabs(latest = queues) {
  queues = latest;
  patch(document.querySelector("nav"), tabs.map((name) => {
    const { title, counts, tone } = views[name];
    const n = counts ? total(queues, counts) : 0;
    return h("a", { href: href(name), "aria-current": name === currentTab && "page" }, title,
      n > 0 && h("span", { class: `badge ${tone}` }, count(n)));
  }));
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
}

// Switching back to the system's theme follows the system again.
document.querySelector("#theme").onclick = () => {
  if (localStorage.getItem("theme")) localStorage.removeItem("theme");
  else localStorage.setItem("theme", matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark");
  applyTheme();
};

document.querySelector("#find").onsubmit = async (event) => {
  event.preventDefault();
  const text = event.target.elements.job.value.trim();
  event.target.reset();
  const job = await find("job", { id: text }).catch(() => null); // the search says what is wrong
  location.hash = job ? href("job", { id: text }) : href("jobs", /^[\w-]+=./.test(text) ? { label: text } : { search: text });
};

addEventListener("hashchange", route);
addEventListener("queues", (event) => drawTabs(event.detail));
addEventListener("operator", drawOperator);
// A dialog has what was typed into it, and asks for a token itself.
addEventListener("refused", () => document.querySelector("dialog[open]") || show("Sign in", () => signInView(route)));
applyTheme();
listenToKeys(tabs.map((name) => ({ title: views[name].title, href: href(name) })));
drawOperator();
route();
showRollouts();
poll(() => loadQueues().catch(() => drawTabs([]))); // the view says what is wrong
