import { get, post } from "./api.js";
import { ask, field } from "./dialog.js";
import { h } from "./dom.js";
import { count, plural } from "./format.js";
import { live } from "./live.js";
import { actions, badge, button, code, dim, empty, heading, href, notice, table, when } from "./parts.js";

// A dependency with `per` has a row for each tenant.
export function dependenciesView({ limit = 500 }, signal) {
  return [
    h("div", { class: "title" },
      heading("Dependencies", "While one is open, throttled or held, its jobs wait and spend no attempts."),
      actions(button("Hold by name…", () => hold({})))),
    live(signal, () => get("dependencies"), ({ items }) => (items.length ? gateTable(items, limit) : none())),
  ];
}

const none = () => empty("No dependency is in use", "One appears when a node that ", code("uses"), " it makes a call.");

function gateTable(gates, limit) {
  const troubledFirst = gates.toSorted((a, b) => (a.state === "closed") - (b.state === "closed"));
  return [
    table(troubledFirst.slice(0, limit), (gate) => `${gate.name} ${gate.per}`, [
      { title: "Dependency", cell: (gate) => [h("span", { class: "id" }, gate.name), gate.per && [dim(" for "), code(gate.per)]] },
      { title: "State", cell: (gate) => badge(gate.state) },
      { title: "Meaning", cell: meaning, class: "wide" },
      { title: "In flight", cell: (gate) => count(gate.in_flight), class: "number" },
      { title: "", cell: gateActions },
    ]),
    gates.length > limit && h("a", { href: href("dependencies", { limit: gates.length }) }, `Show ${count(gates.length - limit)} more`),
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
  return [state, gate.failures > 0 && dim(` ${plural(gate.failures, "failure")} in a row, the last ${gate.class}.`),
    gate.warning && notice("warn", "This may be a mistake", gate.warning)];
}

const gateActions = (gate) => actions(
  gate.state !== "held" && button("Hold…", () => hold(gate)),
  gate.state !== "closed" && button("Release…", () => release(gate), gate.state === "held" && "primary"));

const label = ({ name, per }) => (per ? `${name} for ${per}` : name);

const hold = (gate) => ask({
  title: gate.name ? `Hold ${label(gate)}?` : "Hold a dependency",
  body: [
    h("p", {}, "Every call to it waits until you release it. Calls in flight finish."),
    !gate.name && field("Name", h("input", { name: "name", required: true, autofocus: true, spellcheck: "false" }), "As in the graph. This holds it for every value of its per."),
  ],
  confirm: "Hold",
  async submit(values) {
    const name = gate.name ?? values.name.trim();
    const { items } = await post(`dependencies/${encodeURIComponent(name)}/hold`, { per: gate.per });
    const { warning } = items.find((held) => held.per === gate.per);
    return warning ? `Careful: ${warning}` : `Holding ${label({ ...gate, name })}.`;
  },
});

const release = (gate) => ask({
  title: `Release ${label(gate)}?`,
  body: h("p", {}, "This lifts the hold, closes the breaker, forgets a Retry-After and wakes the jobs that wait.", !gate.per && " Holds on single values of its per stay."),
  confirm: "Release",
  // It has no time limit of the page's, since there can be a great many jobs to wake.
  submit: () => post(`dependencies/${gate.name}/release`, { per: gate.per }, undefined, null).then(({ woken }) => `Released ${label(gate)}, and woke ${plural(woken, "job")}.`),
});
