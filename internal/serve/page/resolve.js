import { ask, choice, field, readJSON } from "./dialog.js";
import { h } from "./dom.js";
import { effectName, sentAt } from "./effects.js";
import { plural } from "./format.js";
import { code, facts, notice } from "./parts.js";
import { calls, causes, previewer } from "./preview.js";
import { change } from "./progress.js";

// resolve records what became of one effect, or, without one, of the effect in doubt in each selected job.
// For an effect that has a result already, it corrects that.
export function resolve(select, what, effect) {
  const correct = effect?.state === "done";
  const plan = previewer(select, (preview) => (effect
    ? facts(["Effect", effectName(effect)], ["Sent", sentAt(effect)], ["Key", code(effect.key)])
    : [causes(preview), h("div", { class: "plan" }, "Your answer is recorded for ", h("b", {}, plural(preview.selected, "job")), ". Check that it is true of each.", calls(preview))]));
  const outcome = (value, label, hint) => choice({ type: "radio", name: "outcome", value, required: true }, label, hint);
  const result = h("textarea", { name: "result", placeholder: "null", rows: 2, spellcheck: "false", required: correct }, correct && JSON.stringify(effect.result));
  ask({
    title: [correct ? "Correct the result in " : "Resolve ", what],
    body: [
      plan.element,
      effect?.status === "uncertain" && notice("warn", "A replay is safe without this", "It repeats the call under its key. Resolve it only if you have asked the provider."),
      correct ? h("p", {}, "The call stays on record as having happened, and a replay gives its node this result.") : [
        h("p", {}, "Look the call up at the provider and record what you find. Then replay the job."),
        outcome("happened", "It happened", "The replay skips the call."),
        outcome("did_not_happen", "It did not happen", "The replay calls again, under a new key."),
      ],
      field(correct ? "Result" : "Result, if it happened", result, "As JSON: what the call would have returned to its node."),
    ],
    confirm: "Record",
    submit: (values) => change("resolve", what, {
      select: plan.selection(), outcome: values.outcome ?? "happened", result: readJSON("The result", values.result), effect: effect?.key, correct,
    }),
  });
  plan.load();
}
