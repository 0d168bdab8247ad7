// The dialogs that end a job, or erase it.
import { post } from "./api.js";
import { ask, checkCount, countField } from "./dialog.js";
import { h } from "./dom.js";
import { plural } from "./format.js";
import { code, notice } from "./parts.js";
import { change } from "./progress.js";

export const canCancel = (job) => ["queued", "running", "waiting", "paused"].includes(job.status);

export const cancel = (ids) => ask({
  title: ["Cancel ", ids.length === 1 ? code(ids[0]) : plural(ids.length, "job"), "?"],
  body: [h("p", {}, "A cancelled job ends for good and cannot be replayed. Effects that have happened are not undone."), countField(ids.length)],
  confirm: ids.length === 1 ? "Cancel the job" : "Cancel the jobs",
  danger: true,
  async submit(values) {
    checkCount(values, ids.length);
    const failed = (await Promise.allSettled(ids.map((id) => post("job/cancel", { id })))).filter(({ reason }) => reason);
    if (failed.length === ids.length) throw failed[0].reason;
    if (failed.length) throw new Error(`${ids.length - failed.length} were cancelled, and ${failed.length} not: ${failed[0].reason.message}`);
    return `Cancelled ${ids.length === 1 ? ids[0] : plural(ids.length, "job")}.`;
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
