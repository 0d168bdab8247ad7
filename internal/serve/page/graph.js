// Draws a job's graph, with where the job stands in it.
import { ask } from "./dialog.js";
import { h, svg } from "./dom.js";
import { count, plural, words } from "./format.js";
import { layout, nodeHeight } from "./layout.js";
import { code, dim, toneOf } from "./parts.js";
import { stepList, stepsOf } from "./steps.js";

// The states without a mark are those of nodes that the job has not reached.
const marks = { done: "✓", running: "▶", failed: "✕", waiting: "◷", paused: "?", next: "→", stopped: "■" };
const letterWidth = 8;
const laneHeight = 9;
const margin = 20;

function tally({ items, visits }) {
  const done = items && (items.total ? `${count(items.done)} of ${count(items.total)}` : `${count(items.done)} done`);
  return [done, items?.failed && `${count(items.failed)} failed`, visits > 1 && `${visits} visits`];
}

const traits = (node, { items }) => [node.each && !items && "each", node.join && "join", node.subgraph && `graph ${node.subgraph}`];
const handlesAll = (node, shape) => shape.edges.some(({ from, to }) => !from && to === node.name);

// The server says each node's state. The page only draws it.
export function drawGraph(job, shape) {
  const told = new Map(job.nodes?.map((node) => [node.name, node]));
  const progress = (node) => told.get(node.name) ?? { state: "unknown" };
  function caption(node) {
    const p = progress(node);
    return [p.state === "not_yet" && handlesAll(node, shape) ? "on an error" : words(p.state), ...tally(p), ...traits(node, p)].filter(Boolean).join(" · ");
  }
  const plan = layout(shape, (node) => Math.max(node.name.length + 2, caption(node).length, 9) * letterWidth + 24);
  const [width, height] = [plan.width + 2 * margin, plan.height + plan.loops.length * laneHeight];
  const arrow = svg("marker", { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 5, markerHeight: 5, orient: "auto" },
    svg("path", { d: "M0 0L8 4L0 8z" }));
  const about = shape.nodes.map((node) => `${node.name}: ${caption(node)}`).join("; ");
  const gone = job.nodes?.filter((node) => node.gone) ?? [];
  const drawing = h("div", { class: "graph", tabindex: 0, role: job.steps ? "group" : "img", "aria-label": about },
    svg("svg", { width, height, viewBox: `${-margin} 0 ${width} ${height}` },
      arrow,
      plan.paths.map(({ edge, through }) => drawEdge(edge, forwardPath(through))),
      plan.loops.map(({ edge, from, to }, lane) => drawEdge(edge, loopPath(from, to, plan.height + lane * laneHeight))),
      plan.boxes.map((box) => drawNode(box, progress(box.node).state, caption(box.node), stepsOf(job, box.node.name)))));
  return [
    drawing,
    job.steps && dim("Choose a node to see what it sent and wrote."),
    gone.length > 0 && h("p", {}, "The graph has changed since this job ran, and no longer has ", gone.map((node, i) => [i > 0 && ", ", code(node.name), ` (${words(node.state)})`]), "."),
  ];
}

function drawNode({ node, x, y, width }, state, caption, steps) {
  const show = () => ask({
    title: [code(node.name), ` · ${plural(steps.length, "step")}`],
    body: h("div", { class: "steps", tabindex: -1, autofocus: true }, stepList(steps, steps.length <= 3)),
  });
  const control = steps.length > 0 && { role: "button", tabindex: 0, onclick: show, onkeydown: pressOnEnter };
  return svg("g", { class: `node ${marks[state] ? toneOf(state) : "idle"}`, "data-node": node.name, transform: `translate(${x} ${y - nodeHeight / 2})`, ...control },
    svg("rect", { width, height: nodeHeight, rx: 8 }),
    svg("text", { x: 12, y: 20, class: "name" }, marks[state] && `${marks[state]} `, node.name),
    svg("text", { x: 12, y: 36 }, caption));
}

function pressOnEnter(event) {
  if (event.key !== "Enter") return;
  event.preventDefault();
  event.currentTarget.onclick();
}

function drawEdge(edge, d) {
  const about = { next: "then", route: edge.label ?? "on a condition", error: "on an error", undo: "is undone by" }[edge.kind];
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
