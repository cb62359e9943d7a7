// What can be done with a run that is no longer playing: play its guide again, or remove it.

import { currentAddress, navigate } from "./address.js";
import { $, setDisabled, setText, whileBusy } from "./dom.js";
import { asLines } from "./format.js";
import { hasEnded, showsLastResult } from "./game.js";
import { revealWhenShown } from "./next_step.js";
import { paceFields, paceIn } from "./pace.js";
import { repeatReply, withReply } from "./reply.js";
import { deleteTournament, startRun } from "./server.js";

export const NO_UPLOADS = "This server plays only its own guide. To play guides in the browser, run “rps serve”.";

const form = $("#replay");
let board;
let offeredRun; // the run that the form's fields were filled in for

export function showReplay(view) {
  board = view.board;
  // The last result's board is for reading. The name's current run may have another guide.
  const mayChange = board && hasEnded(board) && view.controls && !showsLastResult(board);
  const run = mayChange && view.uploads && board.can_replay ? board.run : null;
  if (run !== offeredRun) {
    $(".pace", form).replaceChildren(run ? paceFields(board.state.rate) : "");
    setDisabled($("#again"), false);
  }
  offeredRun = run;
  form.hidden = !run;
  setText($("#replay-hint"), run ? "" : view.uploads ? asLines(board?.replay_hint) : NO_UPLOADS);
  $("#ended").hidden = !mayChange;
}

// Asks first, and returns whether the tournament was removed.
export async function removeTournament(button, name, run) {
  if (!confirm(`Remove “${name}”? Its result, rounds and guide are deleted for good.`)) return false;
  const remove = () => deleteTournament(name, run).then(() => `Removed “${name}”`);
  return whileBusy(button, () => withReply(`Remove “${name}”`, `Removing “${name}”…`, remove));
}

// After a success, the button stays disabled until the new run is on the screen.
form.onsubmit = async (event) => {
  event.preventDefault();
  const { name, run } = board;
  setDisabled($("#again"), true);
  const pace = paceIn(form);
  const start = () => startRun(`again/${name}`, { ...pace, run }).then(() => "Started");
  const hasStarted = await withReply(`Play “${name}” again`, "Starting…", start);
  if (!hasStarted) setDisabled($("#again"), false);
  else if (pace.paused) revealWhenShown("#resume.main");
};

$("#remove").onclick = async () => {
  const { name, run } = board;
  if (!(await removeTournament($("#remove"), name, run)) || currentAddress().name !== name) return;
  navigate("?standings");
  repeatReply();
};
