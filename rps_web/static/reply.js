// The message that says how a request is going: pending, done, not done or not confirmed.
// It belongs to the address at which the request was made, and a failure ends with its run.

import { $, setTextOrHide } from "./dom.js";

const FAILURE_MS = 7000;
const SHORTEST_MS = 1500; // for a failure that was caused by the very change that ends it

const box = $("#reply");
let timer;
let shownAt = 0;

export function showReply(text, kind) {
  setTextOrHide(box, text);
  box.className = kind;
  shownAt = performance.now();
  clearTimeout(timer);
  if (kind !== "pending") timer = setTimeout(hideReply, kind === "done" ? 1000 + 60 * text.length : FAILURE_MS);
}

export function hideReply() {
  box.hidden = true;
}

// Called when the run that a failure was about has ended, or the trouble behind it is over.
export function expireFailure() {
  if (box.className !== "failed") return;
  clearTimeout(timer);
  timer = setTimeout(hideReply, shownAt + SHORTEST_MS - performance.now());
}

// Shows `pendingText` until `job` ends, and then the text that it returns or the error that it throws.
// Returns whether it succeeded.
export async function withReply(pendingText, job) {
  const address = location.search;
  const showHere = (text, kind) => location.search === address && showReply(text, kind);
  showReply(pendingText, "pending");
  try {
    showHere(await job(), "done");
    return true;
  } catch (error) {
    showHere(error.outcome ? `${error.outcome}: ${error.message}` : error.message, "failed");
    return false;
  }
}
