import { get } from "./api.js";
import { groupCard } from "./dead-letters.js";
import { h } from "./dom.js";
import { live } from "./live.js";
import { empty, errorOf, heading, href, jobLink, more, table, when } from "./parts.js";

export function groupView({ id, queue, limit }, signal) {
  const select = { group: id, queue };
  const load = () => Promise.all([get("dead-letters/groups", select), get("dead-letters", { ...select, limit })]);
  return [
    heading([h("a", { href: href("dead-letters", { queue }) }, "Dead letters"), " › one group"]),
    live(signal, load, ([groups, list]) => (groups.items.length
      ? [groupCard(groups.items[0], queue), entryTable(list.items), more(list, "group", { id, queue })]
      : empty("This group is empty", "Its jobs have been replayed or discarded."))),
  ];
}

const entryTable = (entries) => table(entries, (entry) => entry.id, [
  { title: "Id", cell: (entry) => jobLink(entry.id) },
  { title: "Queue", cell: (entry) => entry.queue },
  { title: "Died", cell: (entry) => when(entry.ended_at) },
  { title: "Error", cell: (entry) => errorOf(entry).slice(0, 300), class: "wide" },
]);
