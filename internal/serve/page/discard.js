import { ask, checkCount, choice, countField } from "./dialog.js";
import { plural } from "./format.js";
import { dim, notice } from "./parts.js";
import { calls, causes, previewer } from "./preview.js";
import { change } from "./progress.js";
import { undoList } from "./undos.js";

const undoChoice = ({ with_undos: jobs, undos }) => notice("warn", `${plural(jobs, "job")} ${jobs === 1 ? "has" : "have"} work to undo`, undoList(undos),
  choice({ type: "radio", name: "undo", value: "yes", required: true }, "Undo it first", "A worker runs these undos, and then discards the job."),
  choice({ type: "radio", name: "undo", value: "no", required: true }, "Leave it standing", "Whatever has been reserved or charged stays so."));

// discard is for good, so for several jobs it has the operator type how many.
export function discard(select, what) {
  const plan = previewer(select, (preview) => [
    causes(preview),
    notice("bad", `This ends ${plural(preview.selected, "job")} for good`, "The input and state are deleted, and no replay is possible."),
    preview.with_undos ? undoChoice(preview) : dim("Effects that have happened stand: their graphs have no undo for them."),
    preview.uncertain > 0 && notice("warn", `${plural(preview.uncertain, "job")} ${preview.uncertain === 1 ? "has" : "have"} a call that may have happened`,
      calls(preview), choice({ type: "checkbox", required: true }, "Discard without knowing", "Nobody will be asked about these calls again.")),
    countField(preview.selected),
  ]);
  ask({
    title: ["Discard ", what],
    body: plan.element,
    confirm: "Discard",
    danger: true,
    submit(values) {
      checkCount(values, plan.selected());
      return change("discard", what, { select: plan.selection(), undo: values.undo && values.undo === "yes" });
    },
  });
  plan.load();
}
