import { hasToken, operatorName, signIn } from "./api.js";
import { field, valuesOf } from "./dialog.js";
import { h } from "./dom.js";
import { refresh } from "./live.js";
import { code, heading, notice } from "./parts.js";

// signInView asks for the operator's token. reason is why the server refused the last request.
export function signInView(reason, done) {
  function onsubmit(event) {
    event.preventDefault();
    const { token, name } = valuesOf(event.target);
    signIn(token.trim(), name.trim());
    done();
    refresh();
  }
  // The pattern is what a header can carry; fetch would fail on anything else as if the server were down.
  const token = h("input", { name: "token", type: "password", required: true, autofocus: true, pattern: "\\s*[!-~]+\\s*" });
  return h("form", { class: "panel narrow", onsubmit },
    heading("Sign in"),
    hasToken() && notice("bad", "The server refused that token", reason),
    field("Operator's token", token, ["The value of ", code("CAIRN_OPERATOR_TOKEN"), ". It is forgotten when this tab closes."]),
    field("Your name", h("input", { name: "name", value: operatorName(), maxlength: 60 }), "Kept in the history of the jobs you change."),
    h("button", { class: "primary" }, "Sign in"));
}
