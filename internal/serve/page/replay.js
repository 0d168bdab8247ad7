import { stream } from "./api.js";
import { ask, choice, editFields, field, readEdit } from "./dialog.js";
import { h } from "./dom.js";
import { effectName } from "./effects.js";
import { count, plural } from "./format.js";
import { code, notice } from "./parts.js";
import { calls, causes, previewer } from "./preview.js";
import { watch } from "./rollouts.js";
import { forPage } from "./wording.js";

// replay asks how to replay a selection. what names its jobs.
export function replay(select, what) {
  const plan = previewer(select, (preview) => describe(preview, form.elements.fresh.checked));
  const previewAgain = (event) => plan.load({ fresh: event.target.checked });
  const number = (name, attributes) => h("input", { name, type: "number", min: 0, ...attributes });
  const form = ask({
    title: ["Replay ", what],
    body: [
      plan.element,
      select.ids?.length !== 1 && [
        h("p", {}, "It begins with five jobs, widens as they get past the place where they died, and halts if they die again. It goes on when you close this tab."),
        h("details", {}, h("summary", {}, "Choose the pace"), h("div", { class: "stack" },
          h("div", { class: "columns" },
            field("Canaries", number("canary", { placeholder: "none" }), "So many must run to their end before any other."),
            field("Jobs a second", number("rate", { step: "any", placeholder: "no limit" }))),
          choice({ type: "checkbox", name: "at_once" }, "All at once", "For jobs that sleep for long where they died. Many can die again before it halts."))),
      ],
      editFields("A job that had the same value from an earlier replay does not get it again."),
      h("details", {}, h("summary", {}, "Begin again from the input"),
        choice({ type: "checkbox", name: "fresh", onchange: previewAgain }, "Fresh replay", "Every node runs again under new keys, so effects that have happened are repeated.")),
    ],
    confirm: "Replay",
    async submit(values) {
      const request = {
        select: plan.selection(), canary: Number(values.canary ?? 0), rate: Number(values.rate ?? 0), at_once: Boolean(values.at_once),
        fresh: Boolean(values.fresh), detach: true, ...readEdit(values),
      };
      const started = (await Array.fromAsync(stream("dead-letters/replay", request))).at(-1);
      if (!started.rollout) throw new Error(forPage(started.error ?? started.refusals?.[0].reason ?? "These dead letters are gone. Someone else has dealt with them."));
      watch(started.rollout, what);
    },
  });
  plan.load();
}

function describe(preview, fresh) {
  const tally = (items, name) => items.map((item, i) => [i > 0 && ", ", name(item), ` (${count(item.count)})`]);
  const effects = (status, words) => {
    const found = preview.effects.filter((effect) => effect.status === status);
    return found.length > 0 && h("li", {}, words, tally(found, effectName));
  };
  const agree = (words) => choice({ type: "checkbox", required: true }, words);
  return [
    causes(preview),
    h("ul", { class: "plan" },
      h("li", {}, h("b", {}, plural(preview.replayable, "job")), " will be replayed",
        preview.nodes.length > 0 && [", from ", tally(preview.nodes, ({ node }) => code(node || "the start"))]),
      !fresh && effects("done", "Effects that have happened and are skipped: "),
      !fresh && effects("uncertain", "Effects that are called again under the same key: "),
      effects("in_doubt", "Effects in doubt: "),
      preview.undoing > 0 && h("li", {}, `${plural(preview.undoing, "job")} died while being undone, and will go on with that`),
      preview.already > 0 && h("li", {}, `${plural(preview.already, "job")} had moved on already`),
      calls(preview)),
    fresh && preview.fresh_repeats > 0 && notice("bad", `${plural(preview.fresh_repeats, "effect")} will happen a second time`,
      h("p", {}, "A fresh replay uses new keys, so no provider can tell that these are repeats."), agree("I want them repeated")),
    preview.checkpoints_missing > 0 && notice("bad", `Redis has lost the checkpoint of ${plural(preview.checkpoints_missing, "job")}`,
      h("p", {}, "Only a fresh replay can run such a job, and nobody can say which effects that repeats."), fresh && agree("I accept that any may be repeated")),
    preview.refused > 0 && notice("warn", `${plural(preview.refused, "job")} will be left as ${preview.refused === 1 ? "it is" : "they are"}`,
      forPage(preview.refusals[0].reason)),
  ];
}
