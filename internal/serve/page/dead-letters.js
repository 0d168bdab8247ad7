import { get } from "./api.js";
import { discard } from "./discard.js";
import { h } from "./dom.js";
import { count, plural } from "./format.js";
import { live } from "./live.js";
import { actions, badge, block, button, code, dim, empty, errorOf, heading, href, jobLink, when } from "./parts.js";
import { replay } from "./replay.js";
import { resolve } from "./resolve.js";


const advice = {
  transient: "The provider kept failing. Replay once it is back.",
  rate_limited: "The provider kept asking for less. Replay at a low rate.",
  timeout: "The node kept running out of time. Replay once the provider is quick again, or raise the timeout.",
  invalid: "The request was refused as it is. Edit the state or fix the graph, then replay.",
  auth: "The provider refused the credentials. Renew them, then replay.",
  quota: "The account is out of credit. Top it up, then replay.",
  wedged: "The node found its state unusable. Edit the state, or replay fresh.",
  in_doubt: "A call may have happened and is unsafe to repeat. Resolve it, then replay.",
  structural: "The graph is at fault, or reached a limit. Deploy a fix, then replay.",
  panic: "The node panicked. Deploy a fix, then replay.",
  crash: "The job kept killing its worker. Find out why before you replay.",
  unknown_graph: "No worker had this graph. Deploy it, then replay.",
  expired: "Its deadline or retry budget ran out. A replay renews both.",
  conflict: "The id belongs to a job of another graph. Check the producer's ids.",
};

export function deadLettersView({ queue, limit = 100 }, signal) {
  return [
    heading(queue ? `Dead letters on ${queue}` : "Dead letters", "Grouped by cause. A replay goes on from where each job failed, and repeats no finished work."),
    live(signal, () => get("dead-letters/groups", { queue }), ({ items }) => {
      if (!items.length) return empty("No dead letters", "A job that fails for good waits here until you replay or discard it.");
      const all = items.reduce((sum, group) => sum + group.count, 0);
      return [
        items.slice(0, limit).map((group) => groupCard(group, queue, all)),
        items.length > limit && h("a", { href: href("dead-letters", { queue, limit: items.length }) }, `Show ${plural(items.length - limit, "smaller group")}`),
      ];
    }),
  ];
}

// groupCard shows the group's share of all dead letters, if that is given.
export function groupCard(group, queue, all) {
  const select = { group: group.id, queue };
  const what = `the ${group.class} failures of ${[group.graph, group.node].filter(Boolean).join(" › ")}`;
  const page = href("group", { id: group.id, queue });
  const deaths = group.count === 1 ? ["Died ", when(group.last)] : ["First ", when(group.first), ", last ", when(group.last)];
  const inDoubt = group.class === "in_doubt";
  return h("section", { class: "panel group", "data-key": group.id, "data-row": true },
    h("a", { class: "figure bad", href: page },
      h("b", {}, count(group.count)), h("span", {}, group.count === 1 ? "job" : "jobs"),
      all && h("progress", { max: all, value: group.count, "aria-hidden": "true" })),
    h("div", { class: "stack" },
      h("div", { class: "title" },
        h("h2", { class: "id" }, group.graph, group.node && [dim(" › "), group.node]), badge(group.class, "bad"),
        actions(
          button("Discard…", () => discard(select, what)),
          inDoubt && button("Resolve…", () => resolve(select, what), "primary"),
          button("Replay…", () => replay(select, what), !inDoubt && "primary"))),
      block(errorOf(group.example)),
      h("p", {}, advice[group.class]),
      !inDoubt && group.example.failure.uncertain && h("p", {}, "A call may have happened. ", h("a", { href: href("doubts") }, "In doubt"), " has its key."),
      h("small", { class: "dim" }, deaths, " · for example ", jobLink(group.example.id),
        all && [" · ", h("a", { href: page }, "list all")], " · group ", code(group.id))));
}
