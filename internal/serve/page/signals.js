// The signals that nobody has read, and the dialog that sends one.
import { get, post } from "./api.js";
import { ask, field, jsonInput, readJSON } from "./dialog.js";
import { h } from "./dom.js";
import { live } from "./live.js";
import { actions, button, code, dim, empty, heading, more, table, when } from "./parts.js";

export function signalsView({ key, limit }, signal) {
  const none = () => empty("No signal is unread", "One is listed from when it is sent until a job takes it, or its lifetime ends.");
  return [
    h("div", { class: "title" }, heading("Signals", "No job has taken these yet. The oldest come first."), actions(button("Send a signal…", () => sendSignal({})))),
    live(signal, () => get("signals", { key, limit }), (list) => [list.items.length ? signalTable(list.items) : none(), more(list, "signals", { key })]),
  ];
}

const signalTable = (signals) => table(signals, ({ name, key, id }) => JSON.stringify([name, key, id]), [
  { title: "Name", cell: ({ name }) => code(name) },
  { title: "Key", cell: ({ key }) => code(key) },
  { title: "Id", cell: ({ id }) => id },
  { title: "Sent", cell: (s) => when(s.sent_at) },
  { title: "Expires", cell: (s) => when(s.expires_at) ?? dim("still in NATS") },
  { title: "Data", cell: ({ data }) => code(JSON.stringify(data).slice(0, 300)), class: "wide" },
]);

// sendSignal takes a wait, or {}. Its id is fixed here, so that sending it again after an error counts once.
export function sendSignal({ signals = [], key }) {
  const id = `page-${crypto.getRandomValues(new Uint32Array(3)).join("-")}`;
  const input = (name, value) => h("input", { name, value, required: true, spellcheck: "false" });
  ask({
    title: "Send a signal",
    body: [
      field("Name", input("name", signals[0]), signals.length > 1 && `The job takes any of: ${signals.join(", ")}.`),
      field("Key", input("key", key)),
      field("Data", jsonInput("data", '{"cents": 900}'), "JSON, or empty for null."),
    ],
    confirm: "Send",
    async submit(values) {
      await post("signals", {}, { id, name: values.name.trim(), key: values.key, data: readJSON("Data", values.data) });
      return `Sent ${values.name.trim()} for ${values.key}.`;
    },
  });
}
