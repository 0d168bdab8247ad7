import { ask, checkCount, choice, countField } from "./dialog.js";
import { plural } from "./format.js";
import { notice } from "./parts.js";
import { calls, causes, previewer } from "./preview.js";
import { change } from "./progress.js";

// discard cannot be undone, so for several jobs it has the operator type how many.
export function discard(select, what) {
  const plan = previewer(select, (preview) => [
    causes(preview),
    notice("bad", `This ends ${plural(preview.selected, "job")} for good`, "The input and state are deleted, and no replay is possible. Effects are not undone."),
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
      return change("discard", what, { select: plan.selection() });
    },
  });
  plan.load();
}
