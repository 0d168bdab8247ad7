// The tasks that wait for takers, or are with them.
import { get } from "./api.js";
import { count } from "./format.js";
import { live } from "./live.js";
import { badge, code, dim, panel, table, when } from "./parts.js";

const unasked = ({ asked_at }) => !asked_at || Date.now() - new Date(asked_at) > 60_000;

export const tasksPanel = (signal) => live(signal, () => get("tasks"), ({ items }) => items.length > 0 && panel("Tasks", table(items, ({ task }) => task, [
  { title: "Task", cell: (t) => [code(t.task), t.ready > 0 && t.running === 0 && unasked(t) && [" ", badge("nobody takes it", "warn")]], class: "wide" },
  { title: "Ready", cell: ({ ready }) => count(ready), class: "number" },
  { title: "Running", cell: ({ running }) => count(running), class: "number" },
  { title: "Held", cell: ({ held }) => count(held), class: "number" },
  { title: "Oldest ready", cell: ({ oldest_ready }) => when(oldest_ready) },
  { title: "A taker asked", cell: ({ asked_at }) => when(asked_at) || dim("not lately") },
])));
