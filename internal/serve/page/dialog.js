// Every change is made from a dialog. A refresh never touches one, so nothing typed is lost.
import { parse } from "./api.js";
import { h, patch } from "./dom.js";
import { refresh } from "./live.js";
import { actions, button, notice } from "./parts.js";

// ask opens a dialog. submit(values) makes the change and may return a line to
// announce; if it throws, the dialog stays open and says why.
export function ask({ title, body, confirm, danger, submit }) {
  const trouble = h("div", {});
  const go = confirm && h("button", { class: danger ? "danger" : "primary" }, confirm);
  const leave = button(confirm ? "Go back" : "Close", () => dialog.close());
  const form = h("form", { class: "stack", onsubmit }, h("h2", { id: "dialog-title" }, title), body, trouble, actions(leave, go));
  const dialog = h("dialog", { "aria-labelledby": "dialog-title", onclose: () => dialog.remove() }, form);

  async function onsubmit(event) {
    event.preventDefault();
    go.disabled = true;
    try {
      const done = await submit(valuesOf(form));
      dialog.close();
      if (done) toast(done);
    } catch (error) {
      if (dialog.open) patch(trouble, notice("bad", "That did not work", error.message));
      else toast(`That did not work: ${error.message}`);
    }
    go.disabled = false;
    refresh();
  }

  document.body.append(dialog);
  dialog.showModal();
  return form;
}

export const valuesOf = (form) => Object.fromEntries(new FormData(form));

let toastTimer;

function toast(text) {
  const element = document.querySelector("#toast");
  patch(element, text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => patch(element), 6000);
}

export const field = (label, control, hint) => h("label", { class: "field" }, label, control, hint && h("small", { class: "dim" }, hint));

export const choice = (attributes, label, hint) =>
  h("label", { class: "choice" }, h("input", attributes), h("span", {}, label, hint && h("small", { class: "dim" }, hint)));

export const jsonInput = (name, placeholder) => h("textarea", { name, placeholder, rows: 2, spellcheck: "false" });

// readJSON returns undefined for a field that was left empty.
export function readJSON(label, text) {
  try {
    return text?.trim() ? parse(text) : undefined;
  } catch (error) {
    throw new Error(`${label} is not JSON: ${error.message}`);
  }
}

// editFields and readEdit are a change to a job's state, as --set and --merge.
export function editFields() {
  return h("details", {}, h("summary", {}, "Edit the state first"), h("div", { class: "columns" },
    field("Set", jsonInput("set", '{"address": "1 High St"}'), "Overwrites these fields."),
    field("Merge", jsonInput("merge", '{"notes": ["checked"]}'), "Goes through the graph's merge rules.")));
}

export const readEdit = (values) => ({ set: readJSON("Set", values.set), merge: readJSON("Merge", values.merge) });
