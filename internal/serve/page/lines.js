// The lines of order keys, and the tenants' shares.
import { get } from "./api.js";
import { h } from "./dom.js";
import { count, plural } from "./format.js";
import { live } from "./live.js";
import { badge, code, dim, empty, heading, href, jobLink, more, notice, panel, table, when } from "./parts.js";

export const lineLink = (graph, key) => h("a", { class: "id", href: href("line", { graph, key }) }, key);

export function linesView({ limit }, signal) {
  const none = () => empty("No line is blocked, and no job waits in one", "A graph with an ", code("order"), " has a line for each key.");
  return [
    heading("Lines", "The jobs of one key run one at a time. Blocked lines come first, and then the longest."),
    live(signal, () => get("lines", { limit }), (list) => [list.items.length ? lineTable(list.items) : none(), more(list, "lines", {})]),
  ];
}

const lineTable = (lines) => table(lines, ({ graph, key }) => `${graph} ${key}`, [
  { title: "Key", cell: ({ graph, key }) => lineLink(graph, key) },
  { title: "Graph", cell: ({ graph }) => graph },
  { title: "Waiting", cell: ({ waiting }) => count(waiting), class: "number" },
  { title: "Has the turn", cell: (line) => [jobLink(line.holder), " ", badge(line.status)] },
  { title: "Note", cell: (line) => line.blocked_since && ["blocked ", when(line.blocked_since)], class: "wide" },
]);

export function lineView({ graph, key, limit }, signal) {
  const none = () => empty("This line has no job", "One that is still in NATS is in no line yet.");
  const jobs = ({ holder, status, waiting, next = [], blocked_since }) => [
    blocked_since && notice("bad", ["Blocked ", when(blocked_since)], "It goes on once ", jobLink(holder), " is replayed or discarded."),
    h("p", {}, jobLink(holder), " ", badge(status), ` has the turn, with ${plural(waiting, "job")} behind it.`),
    waiting > 0 && panel("Next", h("ol", {}, next.map((id) => h("li", { "data-key": id }, jobLink(id))))),
    more({ items: next, more: waiting > next.length }, "line", { graph, key }),
  ];
  return [
    heading(["Line ", code(key)], `Of the graph ${graph}.`),
    live(signal, () => get("line", { graph, key, limit }), (line) => (line.holder ? jobs(line) : none())),
  ];
}

export function tenantsView({ queue, limit }, signal) {
  const none = () => empty("No tenant has a job ready or running", "A graph names its jobs' tenants with ", code("tenant"), ".");
  return [
    heading("Tenants", "Each free slot goes to the tenant with the fewest jobs running. The busiest come first."),
    live(signal, () => get("tenants", { queue, limit }), (list) => [list.items.length ? tenantTable(list.items) : none(), more(list, "tenants", { queue })]),
  ];
}

const tenantTable = (tenants) => table(tenants, ({ queue, tenant }) => `${queue} ${tenant}`, [
  { title: "Tenant", cell: ({ tenant }) => (tenant ? code(tenant) : dim("none")), class: "wide" },
  { title: "Queue", cell: ({ queue }) => queue },
  { title: "Ready", cell: ({ ready }) => count(ready), class: "number" },
  { title: "Running", cell: ({ running }) => count(running), class: "number" },
]);
