// Building and updating elements. A string only ever becomes a text node or an attribute's value.

// h makes an element. Attributes and children that are false, null or undefined are left out.
export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name === 'style') Object.assign(element.style, value); // The policy forbids the attribute.
    else if (present(value)) element.setAttribute(name, value);
  }
  element.append(...flatten(children));
  return element;
}

const present = (value) => value !== false && value != null;
const flatten = (children) => children.flat(Infinity).filter(present);
const keyOf = (node) => node.dataset?.key;

export const percent = (fraction) => `${(100 * Math.min(1, Math.max(0, fraction || 0))).toFixed(2)}%`;

// update gives parent these children. It keeps the nodes that are there, and with them focus, selected text
// and scroll positions. An element with data-key is matched by that, and others by their order.
export function update(parent, ...children) {
  const wanted = flatten(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const keyed = new Map();
  const plain = [];
  for (const node of parent.childNodes) {
    if (keyOf(node)) keyed.set(keyOf(node), node);
    else plain.push(node);
  }
  const nodes = wanted.map((want) => {
    const old = keyOf(want) ? keyed.get(keyOf(want)) : plain.shift();
    keyed.delete(keyOf(want));
    return old?.nodeName === want.nodeName ? copy(old, want) : want;
  });
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();

  const focused = document.activeElement;
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

function copy(old, want) {
  if (old === want || old.isEqualNode(want)) return old;
  if (old instanceof Text) {
    old.data = want.data;
    return old;
  }
  for (const name of old.getAttributeNames()) if (!want.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of want.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === 'style') old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  update(old, ...want.childNodes);
  return old;
}
