import { ask, choice, field, jsonInput, readJSON } from "./dialog.js";
import { h } from "./dom.js";
import { plural } from "./format.js";
import { code, facts, when } from "./parts.js";
import { previewer } from "./preview.js";
import { change } from "./progress.js";

// resolve records what became of one effect, or, without one, of the effect in doubt in each selected job.
export function resolve(select, what, effect) {
  const plan = previewer(select, ({ selected }) => (effect
    ? facts(["Effect", code(effect.name)], ["Called", when(effect.at)], ["Key", code(effect.key)])
    : h("p", { class: "plan" }, "Your answer is recorded for ", h("b", {}, plural(selected, "job")), ". Check that it is true of each.")));
  const outcome = (value, label, hint) => choice({ type: "radio", name: "outcome", value, required: true }, label, hint);
  ask({
    title: ["Resolve ", what],
    body: [
      plan.element,
      h("p", {}, "Look the call up at the provider and record what you find. Then replay the job."),
      outcome("happened", "It happened", "The replay skips the call."),
      outcome("did_not_happen", "It did not happen", "The replay calls again, under a new key."),
      field("Result, if it happened", jsonInput("result", "null"), "As JSON: what the call would have returned to its node."),
    ],
    confirm: "Record",
    submit: (values) => change("resolve", what, {
      select: plan.selection(), outcome: values.outcome, result: readJSON("The result", values.result), effect: effect?.key,
    }),
  });
  plan.load();
}
