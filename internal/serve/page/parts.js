// The pieces that views share.
import { search } from "./api.js";
import { h } from "./dom.js";
import { count, relative, words } from "./format.js";
import { forPage } from "./wording.js";

export function href(view, query = {}) {
  return search(query) ? `#/${view}?${search(query)}` : `#/${view}`;
}

export const jobLink = (id) => h("a", { class: "id", href: href("job", { id }) }, id);

export const labelLinks = (labels) =>
  Object.entries(labels).map(([key, value]) => [h("a", { class: "id", href: href("jobs", { label: `${key}=${value}` }) }, `${key}=${value}`), " "]);
export const code = (text) => h("code", {}, text);

export const dim = (...children) => h("span", { class: "dim" }, children);

export const button = (label, onclick, kind) => h("button", { type: "button", class: kind, onclick }, label);

export const actions = (...children) => h("div", { class: "actions" }, children);

export const when = (time) => time && h("time", { datetime: time, title: new Date(time).toString() }, relative(time));

export const heading = (title, about) => h("div", {}, h("h1", {}, title), about && h("p", { class: "dim" }, about));

export const panel = (title, ...children) => h("section", { class: "panel", "data-key": title }, h("h2", {}, title), children);

export const empty = (title, ...hint) => h("div", { class: "empty" }, h("h2", {}, title), h("p", { class: "dim" }, hint));

export function notice(tone, title, ...children) {
  const attributes = { class: `notice ${tone}`, role: tone === "bad" && "alert", "data-key": "notice" };
  return h("div", attributes, h("strong", {}, title), h("div", {}, children));
}

const tones = {
  good: ["succeeded", "done", "closed", "node_completed", "signalled"],
  busy: ["running", "started", "probing", "replayed", "resumed", "edited", "resolved"],
  warn: ["waiting", "uncertain", "throttled", "held", "retry", "taken_over", "handed_back", "fresh_start", "input_ignored", "stopped", "erased",
    "undone", "undoing", "unsettled", "left", "effect_unknown", "wait_expired"],
  asks: ["paused"],
  bad: ["dead", "failed", "open", "in_doubt", "node_failed", "edit_refused"],
};

export const toneOf = (state) => Object.keys(tones).find((tone) => tones[tone].includes(state)) ?? "plain";

export const badge = (state, tone = toneOf(state)) => h("span", { class: `badge ${tone}` }, words(state));

// Beyond this a browser takes seconds to lay text out, and a state can be 16 MiB.
const longestText = 100_000;

export function block(text) {
  const cut = text.length - longestText;
  return [
    h("pre", { tabindex: 0 }, text.slice(0, longestText)),
    cut > 0 && h("p", { class: "dim" }, `${count(cut)} more characters. `, button("Download all", () => download(text))),
  ];
}

function download(text) {
  const url = URL.createObjectURL(new Blob([text], { type: "text/plain" }));
  h("a", { href: url, download: "cairn.txt" }).click();
  URL.revokeObjectURL(url);
}

export const json = (value) => block(JSON.stringify(value, null, 2));

export const errorOf = ({ failure }) => forPage(failure?.detail || failure?.message || "");

// facts lists [name, value] pairs, without those that have no value.
export function facts(...pairs) {
  const shown = pairs.filter(([, value]) => value);
  return h("dl", { class: "facts" }, shown.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));
}

// A cell is one element, or none, so that on a phone it can stand beside its title or be left out.
function cell(content) {
  const element = h("div", {}, content);
  return element.hasChildNodes() && element;
}

// table takes columns of {title, cell(item), class}, and key(item) to tell rows apart.
export function table(items, key, columns) {
  const head = h("tr", {}, columns.map((c) => h("th", { scope: "col", class: c.class }, c.title)));
  const row = (item) => h("tr", { "data-key": key(item), "data-row": true }, columns.map((c) => h("td", { class: c.class, "data-title": c.title }, cell(c.cell(item)))));
  return h("div", { class: "table" }, h("table", {}, h("thead", {}, head), h("tbody", {}, items.map(row))));
}

// pager links the pages of a search, which has the newest jobs first.
export function pager(list, view, query) {
  const newest = query.after && h("a", { href: href(view, { ...query, after: null }) }, "← Newest");
  const older = list.more && h("a", { href: href(view, { ...query, after: list.next }) }, "Older jobs →");
  return (newest || older) && h("p", { class: "title" }, dim(`${query.after ? "" : "The newest "}${count(list.items.length)} jobs.`), newest, older);
}

const mostItems = 10_000;

// more says that a list was cut short, and links to a longer one.
export function more(list, view, query) {
  if (!list.more) return null;
  const shown = list.items.length;
  const longer = h("a", { href: href(view, { ...query, limit: Math.min(shown * 5, mostItems) }) }, "Show more");
  return h("p", { class: "dim" }, `These are the first ${count(shown)}. `, shown < mostItems ? longer : "Deal with these to see the rest.");
}
