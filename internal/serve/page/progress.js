// A change to dead letters, shown above every view for as long as it runs.
import { stream } from "./api.js";
import { h, patch } from "./dom.js";
import { count, plural } from "./format.js";
import { refresh } from "./live.js";
import { actions, block, button, dim, errorOf, jobLink } from "./parts.js";

const verbs = {
  replay: { doing: "Replaying", did: "Replayed" },
  resolve: { doing: "Resolving", did: "Resolved" },
  discard: { doing: "Discarding", did: "Discarded" },
};

const region = document.querySelector("#changes");

// The server stops a change when its connection closes.
addEventListener("beforeunload", (event) => {
  if (region.querySelector("[aria-busy=true]")) event.preventDefault();
});

// change starts one, and returns once the server has accepted it. what names the jobs.
export async function change(verb, what, body) {
  const stop = new AbortController();
  const lines = stream(`dead-letters/${verb}`, body, stop.signal);
  const { value: first } = await lines.next();
  for (const ended of region.querySelectorAll("[aria-busy=false]")) ended.remove();
  const element = region.appendChild(h("section", { class: "panel" }));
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
  const tone = toneOf(p);
  const counts = [
    `${count(p.done)} of ${count(p.selected)} ${did.toLowerCase()}`,
    p.died_again && `${count(p.died_again)} died again`,
    p.refused && `${count(p.refused)} refused`,
    p.already && `${count(p.already)} had moved on already`,
    p.finished && p.remaining && `${count(p.remaining)} untouched`,
  ];
  const title = !p.finished ? doing : p.halted ? "Halted:" : p.error ? "Stopped:" : p.done ? did : "Nothing changed:";
  return [
    h("div", { class: `title ${tone}` }, h("h2", { role: "status" }, title, " ", what), dim(counts.filter(Boolean).join(" · ")), actions(control)),
    h("progress", { class: tone, max: p.selected || 1, value: p.selected - p.remaining, "aria-label": doing }),
    !p.finished && p.canaries > 0 && h("p", {}, `Waiting for ${count(p.canaries)} of the canaries to finish. Nothing else is replayed until they do.`),
    p.error && h("p", {}, sentence(p.error), p.halted ? " Fix the cause, then replay again." : " Run it again to do the rest."),
    p.deaths && h("div", { class: "stack" }, h("p", {}, "Died again: ", p.deaths.map(({ id }, i) => [i > 0 && ", ", jobLink(id)])), block(errorOf(p.deaths[0]))),
    p.refusals && h("details", { open: p.refused <= 3 }, h("summary", {}, `Why ${plural(p.refused, "job")} did not change`),
      block(p.refusals.map(({ reason }) => reason).join("\n"))),
  ];
}

function toneOf(p) {
  if (p.died_again || p.halted) return "bad";
  if (p.error || p.refused) return "warn";
  return p.finished ? "good" : "busy";
}

const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;
