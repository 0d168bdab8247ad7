import { get } from "./api.js";
import { live } from "./live.js";
import { actions, badge, button, code, dim, empty, heading, jobLink, more, table, when } from "./parts.js";
import { replay } from "./replay.js";
import { resolve } from "./resolve.js";

export function doubtsView({ limit }, signal) {
  const none = () => empty("No effect is in doubt", "One appears here when a call that is unsafe to repeat ends with no known outcome.");
  return [
    heading("Effects in doubt", "These calls may have happened and are unsafe to repeat. Look each up at its provider, resolve it, then replay its job."),
    live(signal, () => get("dead-letters/doubts", { limit }), (list) => (list.items.length ? [doubtTable(list.items), more(list, "doubts")] : none())),
  ];
}

// A job with no doubt left keeps a row, since it is dead until someone replays it.
function rowsOf(job) {
  const open = job.effects?.filter((effect) => effect.status === "in_doubt") ?? [];
  return open.length ? open.map((effect) => ({ job, effect })) : [{ job }];
}

const doubtTable = (jobs) => table(jobs.flatMap(rowsOf), ({ job, effect }) => `${effect?.key} ${job.id}`, [
  { title: "Job", cell: ({ job }) => jobLink(job.id) },
  { title: "Effect", cell: ({ job, effect }) => [effect?.name ?? job.failure.node, dim(` in ${job.graph}`)] },
  { title: "Status", cell: ({ job, effect }) => badge(effect || job.checkpoint_missing ? "in_doubt" : "resolved") },
  { title: "Called", cell: ({ effect }) => when(effect?.at) },
  { title: "Key", cell: ({ job, effect }) => (effect ? code(effect.key) : job.checkpoint_missing && dim("lost with the checkpoint")) },
  { title: "", cell: nextStep },
]);

function nextStep({ job, effect }) {
  const [one, what] = [{ ids: [job.id] }, job.id];
  return actions(effect ? button("Resolve…", () => resolve(one, what, effect)) : button("Replay…", () => replay(one, what), "primary"));
}
