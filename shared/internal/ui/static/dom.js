// Builds and updates elements. Text only ever becomes a text node or an attribute's value.

/** @typedef {Node | string | number | false | null | undefined} Part */
/** @typedef {Part | Part[] | (Part | Part[])[]} Content */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

const handlers = /** @type {const} */ (['onclick', 'onchange', 'onsubmit']);

// A page that is slow to come must not replace what has been typed since it was asked for.
const typedIn = new Set();
addEventListener('input', (event) => typedIn.add(event.target));
addEventListener('hashchange', () => typedIn.clear());

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Content[]} content
 */
function fill(element, attributes, content) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') Reflect.set(element, name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? '' : String(value));
  }
  for (const part of content.flat(2)) {
    if (part instanceof Node) element.append(part);
    else if (part || part === 0) element.append(String(part));
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...Content} content
 */
export function h(tag, attributes = {}, ...content) {
  return fill(document.createElement(tag), attributes, content);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {...Content} content
 */
export function svg(tag, attributes, ...content) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, content);
}

/**
 * Gives parent this content by changing only what differs, so that focus, selected
 * text and half-typed fields outlive a refresh. An element is never reused for
 * one with another data-key.
 * @param {Element} parent
 * @param {Content} content
 */
export function show(parent, content) {
  const following = () => [...parent.querySelectorAll('[data-follow]')];
  const followed = following();
  const scrolledBack = followed.filter((text) => text.scrollHeight - text.scrollTop - text.clientHeight > 8);
  patchChildren(parent, h('div', {}, content));
  // Growing text shows its end, unless its reader has scrolled away from that.
  for (const text of [...followed, ...following()]) {
    if (!scrolledBack.includes(text)) text.scrollTop = text.scrollHeight;
  }
}

/**
 * Keeps the rows under the pointer or the keyboard in their places, though their cells change.
 * It puts those of wanted in the order shown, and says whether that made a difference.
 * @param {Element} shown
 * @param {Element} wanted
 */
export function holdRows(shown, wanted) {
  let held = false;
  for (const aimedAt of shown.querySelectorAll('tbody:is(:hover, :has(:focus-visible))')) {
    const body = [...wanted.querySelectorAll('tbody')].find((other) => identity(other) === identity(aimedAt));
    if (!body) continue;
    const fresh = [...body.children];
    const rows = [...aimedAt.children].map((old) => fresh.find((row) => identity(row) === identity(old)) ?? ghostOf(old));
    held ||= rows.length !== fresh.length || rows.some((row, i) => row !== fresh[i]);
    body.replaceChildren(...rows);
  }
  return held;
}

/** @param {Element} row One that has left its list. */
function ghostOf(row) {
  const ghost = /** @type {Element} */ (row.cloneNode(true));
  ghost.className = 'gone';
  for (const button of ghost.querySelectorAll('button')) button.disabled = true;
  return ghost;
}

/**
 * @param {Element} shown
 * @param {Element} wanted
 */
function patchChildren(shown, wanted) {
  const nodes = [...wanted.childNodes];
  const identities = new Set(nodes.map(identity));
  for (const old of [...shown.childNodes]) {
    if (!identities.has(identity(old))) old.remove();
  }
  nodes.forEach((node, i) => {
    const old = shown.childNodes[i];
    if (!old || identity(old) !== identity(node)) shown.insertBefore(node, old ?? null);
    else if (old instanceof Element && node instanceof Element) patch(old, node);
    else if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
  });
  while (shown.childNodes.length > nodes.length) shown.lastChild?.remove();
}

/** @param {Node} node */
function identity(node) {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute('data-key')}` : node.nodeName;
}

/**
 * @param {Element} shown
 * @param {Element} wanted
 */
function patch(shown, wanted) {
  const value = wanted.getAttribute('value');
  const valueChanged = value !== shown.getAttribute('value') && !typedIn.has(shown);
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && name !== 'open') shown.removeAttribute(name);
  }
  for (const attribute of wanted.attributes) {
    if (shown.getAttribute(attribute.name) !== attribute.value) shown.setAttribute(attribute.name, attribute.value);
  }
  for (const name of handlers) Reflect.set(shown, name, Reflect.get(wanted, name));
  patchChildren(shown, wanted);
  if (valueChanged && (shown instanceof HTMLInputElement || shown instanceof HTMLSelectElement)) shown.value = value ?? '';
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Makes a form's submit handler, which gets the fields by name.
 * @param {(fields: Record<string, string>) => unknown} use
 */
export function withFields(use) {
  return (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const fields = new FormData(/** @type {HTMLFormElement} */ (event.currentTarget));
    return use(Object.fromEntries([...fields].map(([name, value]) => [name, String(value)])));
  };
}
