// The message that says how a request is going: pending, done, not done or not confirmed.
// It belongs to the address at which the request was made.
// A failure that comes after the user has gone elsewhere is shown there, with its subject.

import { currentPlace } from "./address.js";
import { $, setText } from "./dom.js";
import { RequestError } from "./server.js";

const box = $("#reply");
let timer;
let lastReply;

// A failure stays long enough to be noticed first, and then read slowly.
const millisecondsFor = (text, kind) => (kind === "done" ? 1000 + 60 * text.length : 6000 + 80 * text.length);

export function showReply(text, kind) {
  lastReply = { text, kind };
  setText(box, text);
  box.className = kind;
  clearTimeout(timer);
  if (kind !== "pending") timer = setTimeout(hideReply, millisecondsFor(text, kind));
}

export const hideReply = () => setText(box, "");

// Shows the last reply again, after a change of address has hidden it.
export const repeatReply = () => showReply(lastReply.text, lastReply.kind);

// Shows `pendingText` until `job` ends, and then the text that it returns or the error that it throws.
// Returns whether the request has acted, even if that could not be saved.
export async function withReply(subject, pendingText, job) {
  const place = currentPlace();
  showReply(pendingText, "pending");
  try {
    const text = await job();
    if (currentPlace() === place) showReply(text, "done");
    return true;
  } catch (error) {
    const outcome = error instanceof RequestError ? `${error.outcome}: ` : "";
    if (currentPlace() === place) showReply(outcome + error.message, "failed");
    else showReply(`${subject}. ${outcome}${error.message}`, "failed elsewhere");
    return Boolean(error.hasActed);
  }
}
