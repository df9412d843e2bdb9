// Builds and updates elements. A string only ever becomes a text node or an attribute's value, never markup.

/** @typedef {Node | string | false | null | undefined | Child[]} Child */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes] Those that are false or undefined are left out.
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Attributes} [attributes]
 * @param {...Child} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...toNodes(children));
  return element;
}

/**
 * @param {Child} child
 * @returns {Node[]}
 */
function toNodes(child) {
  if (Array.isArray(child)) return child.flatMap(toNodes);
  if (!child) return [];
  return [child instanceof Node ? child : document.createTextNode(child)];
}

/**
 * Gives parent new children, and leaves in place those that have not changed, so that a refresh
 * takes away neither the focus nor a selection. The children must have no listeners.
 * @param {Element} parent
 * @param {...Child} children
 */
export function patch(parent, ...children) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  merge(parent, toNodes(children));
  // A link whose row has moved is another element now.
  if (focused instanceof HTMLAnchorElement && !focused.isConnected) {
    [...parent.querySelectorAll("a")].find((link) => link.href === focused.href)?.focus({ preventScroll: true });
  }
}

/**
 * @param {Node} parent
 * @param {Node[]} wanted
 */
function merge(parent, wanted) {
  const present = [...parent.childNodes];
  wanted.forEach((node, i) => {
    if (!present[i]) parent.appendChild(node);
    else if (present[i].cloneNode(false).isEqualNode(node.cloneNode(false))) merge(present[i], [...node.childNodes]);
    else present[i].replaceWith(node);
  });
  for (const surplus of present.slice(wanted.length)) surplus.remove();
}

/** @param {string} id An element of index.html. */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}
