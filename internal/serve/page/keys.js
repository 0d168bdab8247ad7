// Shortcuts. Everything can also be reached with Tab, Enter and Escape.
import { ask } from "./dialog.js";
import { h } from "./dom.js";

export function listenToKeys(tabs) {
  const shortcuts = [
    ...tabs.map((tab, i) => ({ key: String(i + 1), does: tab.title, run: () => (location.hash = tab.href) })),
    { key: "/", does: "Find a job by its id or a label", run: () => document.querySelector("#find input").focus() },
    { key: "j", does: "Next row", run: () => moveRow(1) },
    { key: "k", does: "Previous row", run: () => moveRow(-1) },
    { key: "?", does: "This list", run: help },
  ];

  function help() {
    const line = ({ key, does }) => h("div", {}, h("kbd", {}, key), " ", does);
    ask({ title: "Keyboard shortcuts", body: h("div", { class: "columns" }, shortcuts.map(line)) });
  }

  document.querySelector("#keys").onclick = help;
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    if (event.target.matches("input, textarea, select")) {
      if (event.key === "Escape") document.querySelector("main").focus();
      return;
    }
    const shortcut = shortcuts.find(({ key }) => key === event.key);
    if (shortcut) {
      event.preventDefault();
      shortcut.run();
    }
  });
}

function moveRow(by) {
  const rows = [...document.querySelectorAll("main [data-row]:has(a, button)")];
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  rows[at < 0 ? 0 : at + by]?.querySelector("a, button").focus();
}
