// What can be done with a run that is no longer playing: play its guide again, or remove it.

import { currentAddress, navigate } from "./address.js";
import { $, setTextOrHide, whileDisabled } from "./dom.js";
import { withQuotes } from "./format.js";
import { hasEnded, showsLastResult } from "./game.js";
import { paceFields, paceIn } from "./pace.js";
import { showReply, withReply } from "./reply.js";
import { request, startRun } from "./server.js";

const form = $("#replay");
let board;
let offeredRun; // the run that the form's fields were filled in for

export function showReplay(view) {
  board = view.board;
  // The last result's board is for reading. The name's current run may have another guide.
  const mayChange = board && hasEnded(board) && view.controls && !showsLastResult(board);
  const run = mayChange && board.can_replay ? board.run : null;
  if (run !== offeredRun) $(".pace", form).replaceChildren(run ? paceFields(board.state.rate) : "");
  offeredRun = run;
  form.hidden = !run;
  setTextOrHide($("#replay-hint"), mayChange && !run ? withQuotes(board.replay_hint) : "");
  $("#remove").hidden = !mayChange;
}

// Asks first, and returns whether the tournament was removed. The server refuses if the name has
// got another run meanwhile.
export async function removeTournament(name, run) {
  if (!confirm(`Remove “${name}”? Its result, rounds and guide are deleted for good.`)) return false;
  return withReply(`Remove “${name}”`, `Removing “${name}”…`, async () => {
    await request(`api/tournaments/${name}?run=${run}`, { method: "DELETE", seconds: 30 });
    return `Removed “${name}”`;
  });
}

form.onsubmit = (event) => {
  event.preventDefault();
  const { name, run } = board;
  whileDisabled([$("#again")], () =>
    withReply(`Play “${name}” again`, "Starting…", async () => {
      await startRun("again", name, { ...paceIn(form), run }, { replace: true });
      return "Started";
    }),
  );
};

$("#remove").onclick = async () => {
  const { name, run } = board;
  if (!(await removeTournament(name, run)) || currentAddress().name !== name) return;
  navigate("?standings");
  showReply(`Removed “${name}”`, "done");
};
