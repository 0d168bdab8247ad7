import { hasToken, operatorName, setName, signIn, signOut } from "./api.js";
import { ask, nameField, tokenField, valuesOf } from "./dialog.js";
import { h, patch } from "./dom.js";
import { refresh } from "./live.js";
import { button, heading, notice } from "./parts.js";

// signInView asks for the operator's token. A token that is stored already has just been refused.
export function signInView(done) {
  const trouble = h("div", {}, hasToken() && notice("warn", "Your token no longer works", "It has probably been changed. Sign in with the new one."));
  signOut();
  async function onsubmit(event) {
    event.preventDefault();
    const { token, operator } = valuesOf(event.target);
    try {
      await signIn(token.trim());
    } catch (error) {
      patch(trouble, notice("bad", "You are not signed in", error.message));
      event.target.elements.token.select();
      return;
    }
    if (operator.trim()) setName(operator.trim());
    done();
    refresh();
  }
  return h("form", { class: "panel narrow", onsubmit }, heading("Sign in"), trouble, tokenField(), nameField(false), h("button", { class: "primary" }, "Sign in"));
}

const rename = () => ask({ title: "Who are you?", confirm: "Save", naming: true, submit: () => {} });

// drawOperator shows in the header whose name the changes go under.
export function drawOperator() {
  patch(document.querySelector("#operator"),
    operatorName() && button(operatorName(), rename, "quiet"),
    hasToken() && button("Sign out", () => {
      signOut();
      location.reload(); // so that nothing of the jobs stays in the tab
    }, "quiet"));
}
