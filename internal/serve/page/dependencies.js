import { get, post } from "./api.js";
import { ask, field } from "./dialog.js";
import { h } from "./dom.js";
import { count, plural } from "./format.js";
import { live } from "./live.js";
import { actions, badge, button, code, dim, empty, heading, table, when } from "./parts.js";

// A dependency with `per` has a row for each tenant.
const mostRows = 500;

export function dependenciesView(_, signal) {
  return [
    h("div", { class: "title" },
      heading("Dependencies", "While one is open, throttled or held, its jobs wait and spend no attempts."),
      actions(button("Hold by name…", () => hold({})))),
    live(signal, () => get("dependencies"), ({ items }) => (items.length ? gateTable(items) : none())),
  ];
}

const none = () => empty("No dependency is in use", "One appears when a node that ", code("uses"), " it makes a call.");

function gateTable(gates) {
  const troubledFirst = gates.toSorted((a, b) => (a.state === "closed") - (b.state === "closed"));
  return [
    table(troubledFirst.slice(0, mostRows), (gate) => `${gate.name} ${gate.per}`, [
      { title: "Dependency", cell: (gate) => [h("span", { class: "id" }, gate.name), gate.per && [dim(" for "), code(gate.per)]] },
      { title: "State", cell: (gate) => badge(gate.state) },
      { title: "Meaning", cell: meaning, class: "wide" },
      { title: "In flight", cell: (gate) => count(gate.in_flight), class: "number" },
      { title: "", cell: gateActions },
    ]),
    gates.length > mostRows && h("p", { class: "dim" }, `${count(gates.length - mostRows)} more; `, code("cairn deps"), " lists them all."),
  ];
}

function meaning(gate) {
  const state = {
    closed: "Calls go through.",
    open: ["Calls wait. One tests the provider ", when(gate.until), "."],
    probing: "One call at a time tests the provider.",
    throttled: ["The provider asked for a pause. Calls go on ", when(gate.until), "."],
    held: `Held by ${gate.held_by}.`,
  }[gate.state];
  return [state, gate.failures > 0 && dim(` ${plural(gate.failures, "failure")} in a row, the last ${gate.class}.`)];
}

const gateActions = (gate) => actions(
  gate.state !== "held" && button("Hold…", () => hold(gate)),
  gate.state !== "closed" && button("Release…", () => release(gate), gate.state === "held" && "primary"));

const label = ({ name, per }) => (per ? `${name} for ${per}` : name);

const hold = (gate) => ask({
  title: gate.name ? `Hold ${label(gate)}?` : "Hold a dependency",
  body: [
    h("p", {}, "Every call to it waits until you release it. Calls in flight finish."),
    !gate.name && field("Name", h("input", { name: "name", required: true, spellcheck: "false" }), "As in the graph. This holds it for every value of its per."),
  ],
  confirm: "Hold",
  async submit(values) {
    const name = gate.name ?? values.name.trim();
    await post(`dependencies/${encodeURIComponent(name)}/hold`, { per: gate.per });
    return `Holding ${label({ ...gate, name })}.`;
  },
});

const release = (gate) => ask({
  title: `Release ${label(gate)}?`,
  body: h("p", {}, "This lifts a hold, closes the breaker and forgets a Retry-After. Waiting jobs return gradually."),
  confirm: "Release",
  submit: () => post(`dependencies/${gate.name}/release`, { per: gate.per }).then(() => `Released ${label(gate)}.`),
});
