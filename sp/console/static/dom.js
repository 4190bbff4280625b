// Making elements. Text only ever becomes a text node, so nothing from a pipeline is markup.

export const $ = (id) => document.getElementById(id);

/** el("button.small", {onclick}, "Replay"). Attributes and children that are null or false are left out. */
export function el(tag, ...rest) {
  const [name, ...classes] = tag.split(".");
  return fill(document.createElement(name), classes, rest);
}

export function svg(tag, ...rest) {
  const [name, ...classes] = tag.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", name), classes, rest);
}

function fill(element, classes, rest) {
  element.classList.add(...classes);
  if (rest[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(rest.shift())) {
      if (typeof value === "function") element[name] = value;
      else if (isThere(value)) element.setAttribute(name, value);
    }
  }
  return put(element, ...rest);
}

const isThere = (value) => value != null && value !== false;

export function put(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isThere));
  return element;
}

const shown = new WeakMap();

/** Redraws only when `facts` have changed, which keeps the focus and any selected text. */
export function redraw(element, facts, draw) {
  const signature = JSON.stringify(facts);
  if (shown.get(element) === signature) return;
  shown.set(element, signature);
  const focused = element.contains(document.activeElement) && document.activeElement.dataset.key;
  put(element, draw());
  if (focused)
    element.querySelector(`[data-key="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export const empty = (title, ...advice) => el("div.empty", el("strong", title), el("p", ...advice));
