// Every change is made from a dialog. A refresh never touches one, so nothing typed is lost.
import { isRefusal, operatorName, parse, setName, signIn } from "./api.js";
import { h, patch } from "./dom.js";
import { refresh } from "./live.js";
import { actions, button, code, notice } from "./parts.js";

// ask opens a dialog. submit(values) makes the change and may return a line to announce; if it throws,
// the dialog stays open and says why. It asks for a name too, unless it has one and is not naming.
export function ask({ title, body, confirm, danger, naming, submit }) {
  const [trouble, signing] = [h("div", {}), h("div", {})];
  const go = confirm && h("button", { class: danger ? "danger" : "primary" }, confirm);
  const leave = button(confirm ? "Go back" : "Close", () => dialog.close());
  const who = confirm && (naming || !operatorName()) && nameField(true);
  const form = h("form", { class: "stack", onsubmit }, h("h2", { id: "dialog-title" }, title), body, who, trouble, signing, actions(leave, go));
  const dialog = h("dialog", { "aria-labelledby": "dialog-title", onclose: () => dialog.remove() }, form);

  // Leaving would look like a cancel, and the server has the request already.
  function hold(sent) {
    go.disabled = leave.disabled = sent;
    go.textContent = sent ? "Working…" : confirm;
    dialog.setAttribute("closedby", sent ? "none" : "closerequest");
    dialog.oncancel = (event) => !sent || event.preventDefault();
  }

  async function onsubmit(event) {
    event.preventDefault();
    const values = valuesOf(form);
    hold(true);
    try {
      if (values.operator) setName(values.operator.trim());
      if (values.token) await signIn(values.token.trim());
      patch(signing);
      const done = await submit(values);
      dialog.close();
      if (done) toast(done);
    } catch (error) {
      if (!dialog.open) toast(`That did not work: ${error.message}`);
      else if (!isRefusal(error) || values.token) patch(trouble, notice("bad", "That did not work", error.message));
      else {
        patch(trouble, notice("warn", "Your token no longer works", "Nothing was changed. Enter the new token, and send this again."));
        signing.append(tokenField());
      }
    }
    hold(false);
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

// The pattern is what a header can carry; fetch would fail on anything else as if the server were down.
export const tokenField = () => field("Operator's token",
  h("input", { name: "token", type: "password", required: true, autofocus: true, pattern: "\\s*[!-~]+\\s*" }),
  ["The value of ", code("CAIRN_OPERATOR_TOKEN"), ". It is forgotten when this tab closes."]);

export const nameField = (required) => field("Your name",
  h("input", { name: "operator", value: operatorName(), maxlength: 60, required, pattern: ".*\\S.*" }), "Kept in the history of the jobs you change.");

// countField has the operator type how many jobs a change that cannot be undone covers, and checkCount holds them to it.
export const countField = (n) =>
  n > 1 && field(`Type ${n} to confirm`, h("input", { name: "count", inputmode: "numeric", autocomplete: "off", required: true, autofocus: true }));

export function checkCount(values, n) {
  if (n > 1 && values.count.trim() !== String(n)) throw new Error(`Type ${n}, the number of jobs.`);
}

// readJSON returns undefined for a field that was left empty.
export function readJSON(label, text) {
  try {
    return text?.trim() ? parse(text) : undefined;
  } catch (error) {
    throw new Error(`${label} is not JSON: ${error.message}`);
  }
}

// editFields and readEdit are a change to a job's state, as --set and --merge.
export function editFields(mergeHint) {
  return h("details", {}, h("summary", {}, "Edit the state first"), h("div", { class: "columns" },
    field("Set", jsonInput("set", '{"address": "1 High St"}'), "Overwrites these fields."),
    field("Merge", jsonInput("merge", '{"notes": ["checked"]}'), ["Goes through the graph's merge rules. ", mergeHint])));
}

export const readEdit = (values) => ({ set: readJSON("Set", values.set), merge: readJSON("Merge", values.merge) });
