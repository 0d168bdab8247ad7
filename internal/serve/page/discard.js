import { ask, field } from "./dialog.js";
import { h } from "./dom.js";
import { plural } from "./format.js";
import { notice } from "./parts.js";
import { previewer } from "./preview.js";
import { change } from "./progress.js";

// discard cannot be undone, so for several jobs it has the operator type how many.
export function discard(select, what) {
  const plan = previewer(select, ({ selected }) => [
    notice("bad", `This ends ${plural(selected, "job")} for good`, "The input and state are deleted, and no replay is possible. Effects are not undone."),
    selected > 1 && field(`Type ${selected} to confirm`, h("input", { name: "count", inputmode: "numeric", autocomplete: "off", required: true, autofocus: true })),
  ]);
  ask({
    title: ["Discard ", what],
    body: plan.element,
    confirm: "Discard",
    danger: true,
    submit(values) {
      const selected = plan.selected();
      if (selected > 1 && values.count.trim() !== String(selected)) throw new Error(`Type ${selected}, the number of jobs.`);
      return change("discard", what, { select: plan.selection() });
    },
  });
  plan.load();
}
