// What can be done with a run that is no longer playing: play its guide again, or remove it.

import { currentAddress, navigate, showsLastResult } from "./address.js";
import { $, setTextOrHide, whileDisabled } from "./dom.js";
import { isLooping, isOver } from "./game.js";
import { paceFields, paceIn } from "./pace.js";
import { showReply, withReply } from "./reply.js";
import { request, startRun } from "./server.js";

const form = $("#replay");
let board;
let offeredRun; // the run that the form's fields were filled in for

export function showReplay(view) {
  board = view.board;
  const hasEnded = board && !isLooping(board) && (isOver(board.phase) || board.phase === "interrupted");
  // The last result's board is for reading. The name's current run may have another guide.
  const mayChange = hasEnded && view.controls && !showsLastResult(board);
  const run = mayChange && board.can_replay ? board.state.run : null;
  if (run !== offeredRun) $(".pace", form).replaceChildren(run ? paceFields(board.state.rate) : "");
  offeredRun = run;
  form.hidden = !run;
  setTextOrHide($("#replay-hint"), mayChange && !run ? board.replay_hint : "");
  $("#remove").hidden = !mayChange;
}

// Asks first, and returns whether the tournament was removed.
export async function removeTournament(name) {
  if (!confirm(`Remove “${name}”? Its result, rounds and guide are deleted for good.`)) return false;
  return withReply(`Removing “${name}”…`, async () => {
    await request(`api/tournaments/${name}`, { method: "DELETE", seconds: 30 });
    return `Removed “${name}”`;
  });
}

form.onsubmit = (event) => {
  event.preventDefault();
  whileDisabled([$("#again")], () =>
    withReply("Starting…", async () => {
      await startRun("again", board.name, paceIn(form), { replace: true });
      return "Started";
    }),
  );
};

$("#remove").onclick = async () => {
  const { name } = board;
  if (!(await removeTournament(name)) || currentAddress().name !== name) return;
  navigate("?standings");
  showReply(`Removed “${name}”`, "done");
};
