// The buttons that steer the tournament on the screen.

import { $, setText, whileBusy } from "./dom.js";
import { hasEnded, isOver } from "./game.js";
import { revealWhenShown } from "./next_step.js";
import { withReply } from "./reply.js";
import { postJson } from "./server.js";

let board;

export function showControls(view) {
  // A value that was typed for one run is not meant for the next.
  if (view.board.name !== board?.name || hasEnded(view.board)) {
    for (const form of $("#controls").querySelectorAll("form")) form.reset();
  }
  board = view.board;
  $("#controls").hidden = !view.controls || hasEnded(board) || board.phase === "resuming";
  setText($("#controls-notice"), view.controls_notice);
  // Pause and Resume are two buttons, not a toggle, so that a second press by anyone changes nothing.
  $("#pause").classList.toggle("main", board.phase !== "paused");
  $("#resume").classList.toggle("main", board.phase === "paused");
  $("#rate input").placeholder = board.state?.rate ?? "";
}

// A control names the run on the screen, so that it cannot reach a later one. In a loop, only a step
// or a skip is about one run: the pace and Stop are meant for the loop, whichever run it has reached.
function send(button, action, value = null) {
  const { name, state, phase } = board;
  const isForOneRun = !state.loop || ["step", "skip-to"].includes(action);
  const control = { action, value, producer: state.producer, run: isForOneRun ? state.run : null };
  const job = async () => {
    await postJson(`control?name=${name}`, control);
    return isOver(phase) && action !== "stop" ? "Confirmed, for the loop's next run" : "Confirmed";
  };
  const subject = `${button.textContent}, for “${name}”`;
  return whileBusy(button, () => withReply(subject, "Waiting for the producer to confirm…", job));
}

for (const action of ["pause", "resume", "step"]) $(`#${action}`).onclick = ({ target }) => send(target, action);
$("#max").onclick = ({ target }) => send(target, "rate", "max");
for (const action of ["rate", "skip-to"]) {
  const form = $(`#${action}`);
  form.onsubmit = async (event) => {
    event.preventDefault();
    const typed = $("input", form).valueAsNumber;
    const isConfirmed = await send($("button", form), action, typed);
    if (isConfirmed && $("input", form).valueAsNumber === typed) form.reset(); // newer typing is kept
  };
}

// A loop plays on while the question is open, so the question's words must be true of a later run too.
$("#stop").onclick = async () => {
  const effect = board.state.loop
    ? "The loop ends, and a run in progress gets no result."
    : "This run ends without a result.";
  const kept = board.result || board.previous ? " The last finished result stays in the standings." : "";
  if (!confirm(`Stop “${board.name}”? ${effect}${kept}`)) return;
  if (await send($("#stop"), "stop")) revealWhenShown("#ended");
};
