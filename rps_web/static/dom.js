// Reading and writing the page. Whatever came from outside is set as text, never as markup.

export const $ = (selector, within = document) => within.querySelector(selector);
export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 3 });
export const cloneTemplate = (template) => $(template).content.cloneNode(true);

// Leaves unchanged text alone, so that screen readers do not repeat it.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function setTextOrHide(node, text) {
  setText(node, text);
  node.hidden = !text;
}

export function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

let fading;

// Says how a request went, for long enough to be read.
export function reply(text, isGood = false) {
  setTextOrHide($("#reply"), text);
  $("#reply").classList.toggle("good", isGood);
  clearTimeout(fading);
  fading = setTimeout(() => ($("#reply").hidden = true), isGood ? 1000 + 60 * text.length : 7000);
}
