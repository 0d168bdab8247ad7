// A resolution, a discard or an erasure, shown above every view for as long as it runs.
import { stream } from "./api.js";
import { h, patch } from "./dom.js";
import { count, plural } from "./format.js";
import { refresh } from "./live.js";
import { actions, block, button, dim } from "./parts.js";
import { forPage } from "./wording.js";

const verbs = {
  resolve: { path: "dead-letters/resolve", doing: "Resolving", did: "Resolved" },
  discard: { path: "dead-letters/discard", doing: "Discarding", did: "Discarded" },
  erase: { path: "jobs/erase", doing: "Erasing", did: "Erased" },
};

const region = document.querySelector("#changes");

// The server stops such a change when its connection closes.
addEventListener("beforeunload", (event) => {
  if (region.querySelector("[aria-busy=true]")) event.preventDefault();
});

// change starts one, and returns once the server has accepted it. what names the jobs.
export async function change(verb, what, body) {
  const stop = new AbortController();
  const lines = stream(verbs[verb].path, body, stop.signal);
  let { value: first } = await lines.next();
  // A lone job's outcome is waited for, since a refusal must keep the dialog and what was typed.
  while (first.selected === 1 && !first.finished) {
    ({ value: first } = await lines.next());
    if (!first) throw new Error("The connection to cairn serve was lost. Look at the job to see whether it has changed.");
  }
  if (first.selected === 1 && first.refusals) throw new Error(forPage(first.refusals[0].reason));

  for (const ended of region.querySelectorAll("[aria-busy=false]")) ended.remove();
  const element = region.appendChild(h("section", { class: "panel change" }));
  scrollTo(0, 0);
  follow(first, lines, stop.signal, (progress) => {
    element.ariaBusy = !progress.finished;
    const control = progress.finished ? button("Dismiss", () => element.remove()) : button("Stop", () => stop.abort());
    patch(element, report(verbs[verb], what, progress, control));
  });
}

async function follow(last, lines, stopped, draw) {
  draw(last);
  try {
    for await (last of lines) draw(last);
  } catch {
    // A broken connection and a stream that ends early mean the same, and are told below.
  }
  if (!last.finished) {
    const error = `${stopped.aborted ? "you stopped it" : "the connection to cairn serve was lost"}, so these counts may be a moment old`;
    draw({ ...last, finished: true, error });
  }
  refresh();
}

function report({ doing, did }, what, p, control) {
  const tone = p.error || p.refused ? "warn" : p.finished ? "good" : "busy";
  const counts = [
    `${count(p.done)} of ${count(p.selected)} ${did.toLowerCase()}`,
    p.unsearched && `${plural(p.unsearched, "queued job")} not searched, for want of their graphs' labels: erase again once workers have them`,
    p.results && `${plural(p.results, "result")} of business keys`,
    p.undoing && `${count(p.undoing)} being undone first`,
    p.uncertain && `${count(p.uncertain)} with a call that may have happened`,
    p.refused && `${count(p.refused)} refused`,
    p.already && `${count(p.already)} had moved on already`,
    p.finished && p.remaining && `${count(p.remaining)} untouched`,
  ];
  const title = !p.finished ? doing : p.error ? "Stopped:" : p.done || p.results ? did : "Nothing changed:";
  return [
    h("div", { class: `title ${tone}` }, h("h2", { role: "status" }, title, " ", what), dim(counts.filter(Boolean).join(" · ")), actions(control)),
    h("progress", { class: tone, max: p.selected || 1, value: p.selected - p.remaining, "aria-label": doing }),
    p.error && h("p", {}, sentence(forPage(p.error)), " Do it again for the rest."),
    refusals(p),
  ];
}

export const refusals = (p) => p.refusals && h("details", { open: p.refused <= 3 },
  h("summary", {}, `Why ${plural(p.refused, "job")} did not change`), block(p.refusals.map(({ reason }) => forPage(reason)).join("\n")));

const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;
