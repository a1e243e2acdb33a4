// Build elements. Text is only ever added as text, so a user's name cannot become markup.

const SVG = "http://www.w3.org/2000/svg";
const DIRECTION_CONTROLS = /[\u202a-\u202e\u2066-\u2069]/g;

/** An HTML element. Attributes that are null or false are left out; "on..." ones are listeners. */
export function html(tag, attributes, ...children) {
  return build(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return build(document.createElementNS(SVG, tag), attributes, children);
}

export function byId(id) {
  return document.getElementById(id);
}

/** Replace the children, and give the keyboard's focus back to the one with the same data-key. */
export function fill(parent, ...children) {
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren(...present(children));
  if (key) parent.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

/** A user's text, which may run from right to left. */
export function name(text) {
  return html("bdi", {}, text);
}

function build(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (isPresent(value)) element.setAttribute(key, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

function present(children) {
  return children.flat(Infinity).filter(isPresent).map(spelledOut);
}

/** A control of direction in a user's name would reverse the numbers that follow it. */
function spelledOut(child) {
  if (typeof child !== "string") return child;
  return child.replace(DIRECTION_CONTROLS, (control) => `\\u${control.charCodeAt(0).toString(16)}`);
}

function isPresent(value) {
  return value !== null && value !== undefined && value !== false;
}
