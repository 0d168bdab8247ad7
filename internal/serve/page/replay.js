import { ask, choice, editFields, field, readEdit } from "./dialog.js";
import { h } from "./dom.js";
import { count, plural } from "./format.js";
import { code, notice } from "./parts.js";
import { previewer } from "./preview.js";
import { change } from "./progress.js";

// replay asks how to replay a selection. what names its jobs.
export function replay(select, what) {
  const one = select.ids?.length === 1;
  const fresh = { type: "checkbox", name: "fresh", onchange: (event) => plan.load({ fresh: event.target.checked }) };
  const plan = previewer(select, (preview) => describe(preview, form.elements.fresh.checked));
  const number = (name, attributes) => h("input", { name, type: "number", min: 0, ...attributes });
  const form = ask({
    title: ["Replay ", what],
    body: [
      plan.element,
      !one && h("div", { class: "columns" },
        field("Canaries", number("canary", { value: 5, required: true }), "The rest follow only if none dies again."),
        field("Jobs a second", number("rate", { step: "any", placeholder: "no limit" }), "It halts by itself if too many die again.")),
      editFields(),
      h("details", {}, h("summary", {}, "Begin again from the input"),
        choice(fresh, "Fresh replay", "Every node runs again under new keys, so effects that have happened are repeated.")),
    ],
    confirm: "Replay",
    // One job is its own canary, so that the operator learns whether it worked.
    submit: (values) => change("replay", what, {
      select: plan.selection(), canary: one ? 1 : Number(values.canary), rate: Number(values.rate ?? 0),
      fresh: Boolean(values.fresh), ...readEdit(values),
    }),
  });
  plan.load();
}

function describe(preview, fresh) {
  const tally = (items, name) => items.map((item, i) => [i > 0 && ", ", code(item[name] || "the start"), ` (${count(item.count)})`]);
  const effects = (status, words) => {
    const found = preview.effects.filter((effect) => effect.status === status);
    return found.length > 0 && h("li", {}, words, tally(found, "name"));
  };
  return [
    h("ul", { class: "plan" },
      h("li", {}, h("b", {}, plural(preview.replayable, "job")), " will be replayed", preview.nodes.length > 0 && [", from ", tally(preview.nodes, "node")]),
      !fresh && effects("done", "Effects that have happened and are skipped: "),
      !fresh && effects("uncertain", "Effects that are called again under the same key: "),
      effects("in_doubt", "Effects in doubt: "),
      preview.already > 0 && h("li", {}, `${plural(preview.already, "job")} had moved on already`)),
    fresh && preview.fresh_repeats > 0 && notice("bad", `${plural(preview.fresh_repeats, "effect")} will happen a second time`,
      h("p", {}, "A fresh replay uses new keys, so no provider can tell that these are repeats."),
      choice({ type: "checkbox", required: true }, "I want them repeated")),
    preview.checkpoints_missing > 0 && notice("bad", `Redis has lost the checkpoint of ${plural(preview.checkpoints_missing, "job")}`,
      "Only a fresh replay can run such a job, and nobody can say which effects that repeats."),
    preview.refused > 0 && notice("warn", `${plural(preview.refused, "job")} will be left as ${preview.refused === 1 ? "it is" : "they are"}`,
      preview.refusals[0].reason),
  ];
}
