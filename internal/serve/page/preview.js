// What a change would cover. Each dialog for dead letters starts with one.
import { preview } from "./api.js";
import { h, patch } from "./dom.js";
import { notice } from "./parts.js";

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
