// Small DOM functions. Text from users or the broker is always set as text, never as markup.

export const $ = (selector, within = document) => within.querySelector(selector);
export const cloneTemplate = (selector) => $(selector).content.cloneNode(true);

export const isShown = (node) => Boolean(node?.getClientRects().length);

// Leaves unchanged text alone, so that screen readers do not repeat it. An empty paragraph is hidden.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

export function download(fileName, blob) {
  const href = URL.createObjectURL(blob);
  Object.assign(element("a"), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000); // a browser may first ask where to save it
}

const busyButtons = new Set();

// The `disabled` attribute is never used: it drops the focus, and Firefox keeps it across a reload.
export const setDisabled = (node, disabled) => node.setAttribute("aria-disabled", disabled || busyButtons.has(node));
const isDisabled = (node) => node.getAttribute("aria-disabled") === "true";

// Disables a button until its request is answered. A key that is held down would otherwise send
// dozens, and they would use up the six connections that a browser allows, which the polls need too.
export async function whileBusy(button, job) {
  busyButtons.add(button);
  setDisabled(button, true);
  try {
    return await job();
  } finally {
    busyButtons.delete(button);
    setDisabled(button, false);
  }
}

// A click does nothing if its target is disabled. Nor does the second half of a double click, if the
// first half has brought something else under the pointer.
let lastClicked;
function filterClick(event) {
  if (event.detail === 1) lastClicked = event.target;
  if (!isDisabled(event.target) && (event.detail < 2 || event.target === lastClicked)) return;
  event.preventDefault();
  event.stopImmediatePropagation();
}
addEventListener("click", filterClick, { capture: true });

// Runs `update` without losing the keyboard focus. If the focused element is hidden or removed, the
// focus goes to the section around it, or to the one that its `data-focus-next` names. It never goes
// to a button, which would be pressed by a key meant for the old one.
export function keepingFocus(update) {
  const focused = document.activeElement;
  const next = focused.closest("[data-focus-next]")?.dataset.focusNext;
  const section = next ? $(next) : focused.parentElement?.closest('[tabindex="-1"]');
  update();
  const target = [focused, section].find(isShown);
  if (target !== document.activeElement) target?.focus({ preventScroll: true });
}
