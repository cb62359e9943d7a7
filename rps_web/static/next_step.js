// Scrolls the next button into view after a press. On a phone, Play again and Resume are a screen apart.

import { $, isShown } from "./dom.js";

let wanted = null;

// Asks for the element with this selector to be scrolled into view, once a later view shows it. Null cancels that.
export function revealWhenShown(selector) {
  wanted = selector;
}

// Called after each view is drawn.
export function revealNextStep() {
  const node = wanted && $(wanted);
  if (!isShown(node)) return;
  wanted = null;
  node.style.scrollMargin = `${$("#status").offsetHeight}px 0 .5rem`; // the status bar covers the top
  node.scrollIntoView({ block: "nearest" });
}
