// Draws a job's graph, with where the job stands in it.
import { h, svg } from "./dom.js";
import { layout, nodeHeight } from "./layout.js";
import { toneOf } from "./parts.js";

const marks = { done: "✓", running: "▶", failed: "✕", waiting: "◷", paused: "?", next: "→" };
const letterWidth = 8;
const laneHeight = 9;
const margin = 20;

// An event or a failure names a task, such as "ship/label" or "price[3]".
const nodeOf = (task) => task?.split(/[/[]/)[0];

// statesOf maps node names to states. A later rule overrides an earlier one.
function statesOf(job, shape) {
  const states = new Map();
  for (const { kind, node } of job.history ?? []) {
    if (kind === "fresh_start") states.clear();
    if (kind === "node_completed" && !node.includes("/")) states.set(nodeOf(node), "done");
    if (kind === "node_failed") states.set(nodeOf(node), "failed");
  }
  if (hasEnded(job)) return states;

  // The checkpoint outranks the history, which is bounded and spans fresh replays.
  const current = new Map(job.done?.map((name) => [name, states.get(name) ?? "done"]));
  for (const name of dueNodes(job, shape)) current.set(name, ["running", "waiting", "paused"].includes(job.status) ? job.status : "next");
  if (job.failure?.node) current.set(nodeOf(job.failure.node), "failed");
  return current;
}

const hasEnded = (job) => ["succeeded", "cancelled", "discarded"].includes(job.status);

// Before its first checkpoint a job names no node as due.
const dueNodes = (job, shape) => job.due ?? (job.done ? [] : shape.start);

// nodesAhead are those that the job can still reach. A Set also visits what is added during the loop.
function nodesAhead(job, shape) {
  if (hasEnded(job)) return new Set();
  const leaving = Map.groupBy(shape.edges, (edge) => edge.from);
  const ahead = new Set([...dueNodes(job, shape), nodeOf(job.failure?.node), undefined]); // the graph's own handler comes from no node
  for (const name of ahead) leaving.get(name)?.forEach(({ to }) => ahead.add(to));
  return ahead;
}

const traits = (node) => [node.each && "each", node.join && "join", node.subgraph && `graph ${node.subgraph}`].filter(Boolean);

const handlesAll = (node, shape) => shape.edges.some(({ from, to }) => !from && to === node.name);

export function drawGraph(job, shape) {
  const states = statesOf(job, shape);
  const ahead = nodesAhead(job, shape);
  const idle = (node) => (handlesAll(node, shape) ? "on an error" : ahead.has(node.name) ? "not yet" : "not taken");
  const caption = (node) => [states.get(node.name) ?? idle(node), ...traits(node)].join(" · ");
  const plan = layout(shape, (node) => Math.max(node.name.length + 2, caption(node).length, 9) * letterWidth + 24);
  const [width, height] = [plan.width + 2 * margin, plan.height + plan.loops.length * laneHeight];
  const arrow = svg("marker", { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 5, markerHeight: 5, orient: "auto" },
    svg("path", { d: "M0 0L8 4L0 8z" }));
  const about = shape.nodes.map((node) => `${node.name}: ${caption(node)}`).join("; ");
  return h("div", { class: "graph", tabindex: 0, role: "img", "aria-label": about },
    svg("svg", { width, height, viewBox: `${-margin} 0 ${width} ${height}` },
      arrow,
      plan.paths.map(({ edge, through }) => drawEdge(edge, forwardPath(through))),
      plan.loops.map(({ edge, from, to }, lane) => drawEdge(edge, loopPath(from, to, plan.height + lane * laneHeight))),
      plan.boxes.map((box) => drawNode(box, states.get(box.node.name), caption(box.node)))));
}

function drawNode({ node, x, y, width }, state, caption) {
  return svg("g", { class: `node ${state ? toneOf(state) : "idle"}`, "data-node": node.name, transform: `translate(${x} ${y - nodeHeight / 2})` },
    svg("rect", { width, height: nodeHeight, rx: 8 }),
    svg("text", { x: 12, y: 20, class: "name" }, state && `${marks[state]} `, node.name),
    svg("text", { x: 12, y: 36 }, caption));
}

function drawEdge(edge, d) {
  const about = { next: "then", route: edge.label ?? "on a condition", error: "on an error" }[edge.kind];
  return svg("path", { class: `edge ${edge.kind}`, d, "marker-end": "url(#arrow)" }, svg("title", {}, about));
}

function forwardPath(boxes) {
  const hops = boxes.slice(1).map((to, i) => {
    const from = boxes[i];
    const right = from.x + from.width;
    const middle = (right + to.x) / 2;
    return `${i ? "L" : "M"}${right} ${from.y}C${middle} ${from.y} ${middle} ${to.y} ${to.x} ${to.y}`;
  });
  return hops.join("");
}

// A loop leaves by the gap after its node, runs back under the graph, and rises in the gap before its target.
function loopPath(from, to, bottom) {
  const [right, drop] = [from.x + from.width, nodeHeight / 4];
  const lane = from === to ? from.y + nodeHeight / 2 + 8 : bottom;
  return `M${right} ${from.y + drop}h14V${lane}H${to.x - 18}V${to.y + drop}h18`;
}
