// The message that says how a request is going: pending, done, not done or not confirmed.
// It belongs to the address at which the request was made, and a failure ends with its run.
// A failure that comes after the user has gone elsewhere is shown there, with its subject.

import { $, setText } from "./dom.js";
import { RequestError } from "./server.js";

const FAILURE_MS = 7000;
const SHORTEST_MS = 1500; // for a failure that was caused by the very change that ends it

const box = $("#reply");
let timer;
let shownAt = 0;

export function showReply(text, kind) {
  setText(box, text);
  box.className = kind;
  shownAt = performance.now();
  clearTimeout(timer);
  if (kind !== "pending") timer = setTimeout(hideReply, kind === "done" ? 1000 + 60 * text.length : FAILURE_MS);
}

export const hideReply = () => setText(box, "");

// Called when the run that a failure was about has ended, or the trouble behind it is over.
export function expireFailure() {
  if (box.className !== "failed") return;
  clearTimeout(timer);
  timer = setTimeout(hideReply, shownAt + SHORTEST_MS - performance.now());
}

// Shows `pendingText` until `job` ends, and then the text that it returns or the error that it throws.
// Returns whether it succeeded.
export async function withReply(subject, pendingText, job) {
  const address = location.search;
  showReply(pendingText, "pending");
  try {
    const text = await job();
    if (location.search === address) showReply(text, "done");
    return true;
  } catch (error) {
    const outcome = error instanceof RequestError ? `${error.isUnconfirmed ? "Not confirmed" : "Not done"}: ` : "";
    if (location.search === address) showReply(outcome + error.message, "failed");
    else showReply(`${subject}. ${outcome}${error.message}`, "failed elsewhere");
    return false;
  }
}
