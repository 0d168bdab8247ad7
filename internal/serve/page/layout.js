// Places a graph's nodes in columns, left to right. It knows nothing of the page.

export const nodeHeight = 46;
const rowHeight = 66;
const columnGap = 46;

// layout returns a box for each node, and for each edge the boxes that it runs through.
export function layout(shape, widthOf) {
  const edges = shape.edges.filter((edge) => edge.from);
  const { order, loops } = walk(shape, edges);
  const boxes = new Map(shape.nodes.map((node) => [node.name, { node, column: 0, width: widthOf(node), after: [] }]));
  const forward = edges.filter((edge) => !loops.has(edge));
  const leaving = Map.groupBy(forward, (edge) => edge.from);
  for (const name of order) {
    for (const { to } of leaving.get(name) ?? []) boxes.get(to).column = Math.max(boxes.get(to).column, boxes.get(name).column + 1);
  }

  // An edge that skips columns gets an empty box in each, so that it crosses no node.
  const paths = forward.map((edge) => {
    const [from, to] = [boxes.get(edge.from), boxes.get(edge.to)];
    const through = [from];
    for (let column = from.column + 1; column < to.column; column++) through.push({ column, width: 0, after: [through.at(-1)] });
    to.after.push(through.at(-1));
    return { edge, through: [...through, to] };
  });
  return {
    ...place([...boxes.values(), ...paths.flatMap(({ through }) => through.slice(1, -1))]),
    boxes: [...boxes.values()],
    paths,
    loops: [...loops].map((edge) => ({ edge, from: boxes.get(edge.from), to: boxes.get(edge.to) })),
  };
}

// walk orders the nodes so that every edge points forward, except those that close a loop.
function walk(shape, edges) {
  const leaving = Map.groupBy(edges, (edge) => edge.from);
  const [seen, open, loops, finished] = [new Set(), new Set(), new Set(), []];
  function visit(name) {
    if (seen.has(name)) return;
    seen.add(name);
    open.add(name);
    for (const edge of leaving.get(name) ?? []) {
      if (open.has(edge.to)) loops.add(edge);
      else visit(edge.to);
    }
    open.delete(name);
    finished.push(name);
  }
  [...shape.start, ...shape.nodes.map((node) => node.name)].forEach(visit);
  return { order: finished.reverse(), loops };
}

// place gives each box its left edge x and its middle y, near the boxes that lead to it.
function place(boxes) {
  const columns = [...Map.groupBy(boxes, (box) => box.column)].sort(([a], [b]) => a - b).map(([, column]) => column);
  const height = Math.max(...columns.map((column) => column.length)) * rowHeight;
  const pull = (box) => box.after.reduce((sum, { y }) => sum + y, 0) / (box.after.length || 1);
  let x = 0;
  for (const column of columns) {
    const width = Math.max(...column.map((box) => box.width));
    const top = (height - column.length * rowHeight) / 2;
    column.sort((a, b) => pull(a) - pull(b));
    column.forEach((box, row) => Object.assign(box, { x, width, y: top + (row + 0.5) * rowHeight }));
    x += width + columnGap;
  }
  return { width: x - columnGap, height };
}
