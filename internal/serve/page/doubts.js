import { get } from "./api.js";
import { effectButton, effectName, sentAt } from "./effects.js";
import { h } from "./dom.js";
import { live } from "./live.js";
import { actions, badge, button, code, dim, empty, heading, jobLink, more, table } from "./parts.js";
import { replay } from "./replay.js";
import { resolve } from "./resolve.js";

export function doubtsView({ limit }, signal) {
  const none = () => empty("No effect is in doubt", "One appears here when a job dies with a call that has no known outcome.");
  return [
    heading("Effects in doubt", "These calls of dead jobs may have happened. One that is in doubt is unsafe to repeat: look it up at its provider, " +
      "resolve it, then replay its job. A replay repeats an uncertain one under its key."),
    live(signal, () => get("dead-letters/doubts", { limit }), (list) => (list.items.length ? [doubtTable(list.items), more(list, "doubts")] : none())),
  ];
}

// A job with no doubt left keeps a row, since it is dead until someone replays it.
const rowsOf = (job) => (job.effects?.length ? job.effects.map((effect) => ({ job, effect })) : [{ job }]);

function status({ job, effect }) {
  if (effect?.state === "uncertain") return badge(effect.status);
  if (job.checkpoint_missing) return badge("in_doubt");
  if (effect?.erased) return badge("result erased", "warn");
  return [badge("resolved"), effect && h("small", {}, code(JSON.stringify(effect.result).slice(0, 100)))];
}

const doubtTable = (jobs) => table(jobs.flatMap(rowsOf), ({ job, effect }) => `${effect?.key} ${job.id}`, [
  { title: "Job", cell: ({ job }) => jobLink(job.id) },
  { title: "Effect", cell: ({ job, effect }) => [effect ? effectName(effect) : code(job.failure.node), dim(` in ${job.graph}`)] },
  { title: "Status", cell: status },
  { title: "Sent", cell: ({ effect }) => effect && sentAt(effect) },
  { title: "Key", cell: ({ job, effect }) => (effect ? code(effect.key) : job.checkpoint_missing && dim("lost with the checkpoint")) },
  { title: "", cell: nextStep },
]);

function nextStep({ job, effect }) {
  const [one, what] = [{ ids: [job.id] }, job.id];
  const blocked = job.effects?.some((other) => other.status === "in_doubt" && other.mode !== "reconcile");
  return actions(effect && effectButton(effect, () => resolve(one, what, effect)), !blocked && button("Replay…", () => replay(one, what), "primary"));
}
