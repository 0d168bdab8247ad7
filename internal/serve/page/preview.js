// What a change would cover. Each dialog for dead letters starts with one.
import { preview } from "./api.js";
import { h, patch } from "./dom.js";
import { effectName } from "./effects.js";
import { count, plural } from "./format.js";
import { block, code, dim, errorOf, notice } from "./parts.js";

// previewer returns an element and the means to fill it. selection() is the selection
// that was last shown, pinned so that jobs which died since are left out.
export function previewer(select, render) {
  const element = h("div", { class: "stack", "aria-live": "polite" });
  let shown;
  let loading;

  async function load(options) {
    loading?.abort();
    const { signal } = (loading = new AbortController());
    element.closest("dialog").addEventListener("close", () => loading.abort());
    shown = null;
    patch(element, h("p", { class: "plan dim" }, "Working out what this would do…"));
    try {
      shown = await preview({ select, ...options }, signal);
      patch(element, shown.selected ? render(shown) : notice("warn", "No such dead letters are left", "Someone else may have dealt with them."));
      element.querySelector("[autofocus]")?.focus();
    } catch (error) {
      if (!signal.aborted) patch(element, notice("bad", "There is no preview", error.message));
    }
  }

  function selection() {
    if (!shown?.selected) throw new Error("Nothing is changed without a preview that covers a job.");
    return { ...select, through: shown.through };
  }

  return { element, load, selection, selected: () => shown?.selected };
}

// causes says what the jobs of a preview died of.
export const causes = ({ groups, more_groups: others }) => [
  groups.map((group) => h("div", { class: "cause" },
    dim(`${plural(group.count, "job")} of ${[group.graph, group.node].filter(Boolean).join(" › ")} died of this:`), block(errorOf(group.example)))),
  others && dim(`The rest have ${plural(others, "other cause")}.`),
];

// calls lists those that may have happened.
export function calls({ calls = [], uncertain }) {
  const others = uncertain - new Set(calls.map(({ id }) => id)).size;
  return calls.length > 0 && h("div", { class: "calls" },
    calls.map((call) => h("small", {}, code(call.id), ": ", effectName(call), call.at && `, sent ${call.at.replace(/\.\d+/, "")}`, ", key ", code(call.key))),
    others > 0 && h("small", {}, `and the calls of ${count(others)} more`));
}
