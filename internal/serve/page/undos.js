// What a cancel or a discard would take back, and what one has.
import { h } from "./dom.js";
import { count, words } from "./format.js";
import { badge, code, dim, panel, table } from "./parts.js";

const notes = {
  unsettled: "Only if its call happened. If Cairn cannot find out, it asks an operator.",
  uncertain: "It may not have taken the work back. See its effects.",
  left: "Its work stands.",
};
const mostListed = 200;

export const toRun = (undos = []) => undos.filter(({ state }) => state !== "done" && state !== "uncertain");

export function undosPanel({ undos, undoing, ended_at: ended, status }) {
  const about = undoing ? `The job ends ${undoing} once these are done.` : (!ended || status === "dead") && "A cancel runs these, in this order.";
  return panel("Undos", about && dim(about),
    table(undos.slice(0, mostListed).map((undo, i) => ({ ...undo, i })), ({ i }) => i, [
      { title: "Work of", cell: ({ node }) => code(node) },
      { title: "Undo", cell: ({ undo }) => code(undo) },
      { title: "State", cell: ({ state }) => badge(state) },
      { title: "", cell: ({ state }) => notes[state] && dim(notes[state]), class: "wide" },
    ]),
    undos.length > mostListed && dim(`${count(undos.length - mostListed)} more are not shown.`));
}

// undoList is the short form, for a dialog. A preview's entries have counts.
export const undoList = (undos) => h("div", { class: "calls" },
  undos.slice(0, 10).map(({ node, undo, state, count: n }) =>
    h("small", {}, code(undo), " undoes ", code(node), n > 1 && `, ${count(n)} times`, state === "unsettled" && dim(` (${words(state)})`))),
  undos.length > 10 && h("small", {}, `and ${count(undos.length - 10)} more`));
