// Elements are built here and nowhere else. A string always becomes a text node,
// so nothing in a job can turn into markup.

export const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Children may be nested lists. Booleans, null, undefined and "" are left out.
const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== "" && typeof child !== "boolean");

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

// patch makes an element hold the children and touches only what differs, so that
// focus, a selection and scrolling outlast a refresh. Give each row a data-key:
// it keeps a focused button from becoming another row's.
export function patch(element, ...children) {
  patchChildren(element, h("div", {}, children));
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function patchChildren(parent, model) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const wanted = [...model.childNodes].map((node) => {
    const old = spare.get(identity(node))?.shift();
    return old ? patchNode(old, node) : node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patchNode(node, model) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== model.data) node.data = model.data;
    return node;
  }
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !model.hasAttribute(name)) node.removeAttribute(name); // a <details> is the reader's to close
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  node.onclick = model.onclick;
  node.onkeydown = model.onkeydown;
  patchChildren(node, model);
  return node;
}
