// The dialogs that end a job, or erase it.
import { post } from "./api.js";
import { ask, checkCount, choice, countField } from "./dialog.js";
import { h } from "./dom.js";
import { plural } from "./format.js";
import { code, notice } from "./parts.js";
import { change } from "./progress.js";
import { toRun, undoList } from "./undos.js";

export const canCancel = (job) => ["queued", "running", "waiting", "paused"].includes(job.status);

// A listing has no undos, so only the job's own page can name them.
function undoing(job) {
  const undos = toRun(job?.undos);
  if (job && !undos.length) return h("p", {}, "So far it has done nothing that its graph undoes.");
  return [
    job ? notice("warn", "This is undone first", undoList(undos)) : h("p", {}, "Work for which its graph has an undo is undone first. Other effects stand."),
    choice({ type: "checkbox", name: "stands" }, "Do not undo", "Whatever has been reserved or charged stays so."),
  ];
}

export const cancel = (ids, job) => ask({
  title: ["Cancel ", ids.length === 1 ? code(ids[0]) : plural(ids.length, "job"), "?"],
  body: [h("p", {}, "A cancelled job ends for good and cannot be replayed."), undoing(job), countField(ids.length)],
  confirm: ids.length === 1 ? "Cancel the job" : "Cancel the jobs",
  danger: true,
  async submit(values) {
    checkCount(values, ids.length);
    const results = await Promise.allSettled(ids.map((id) => post("job/cancel", { id, undo: values.stands && "false" })));
    const failed = results.filter(({ reason }) => reason);
    if (failed.length === ids.length) throw failed[0].reason;
    if (failed.length) throw new Error(`${ids.length - failed.length} were cancelled, and ${failed.length} not: ${failed[0].reason.message}`);
    const what = ids.length === 1 ? ids[0] : plural(ids.length, "job");
    return results.some(({ value }) => value.undoing) ? `Cancelling ${what}: the undos run first.` : `Cancelled ${what}.`;
  },
});

// erase takes {ids} or {labels}. what names the jobs.
export const erase = (select, what) => ask({
  title: ["Erase ", what, "?"],
  body: [
    notice("bad", "This cannot be undone", "Inputs, states, outputs, steps, labels, errors and results are removed, those of business keys too. Ids and keys stay, and still deduplicate."),
    h("p", {}, "A dead job is discarded first. One that may yet run is left as it is: cancel it first."),
  ],
  confirm: "Erase",
  danger: true,
  submit: () => change("erase", what, select),
});
