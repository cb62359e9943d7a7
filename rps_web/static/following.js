// Chooses what `/` shows: one tournament's board, or the standings with the race. It chooses when it
// opens, and after that only when a run begins to play, so that a result stays on the screen.

import { currentAddress } from "./address.js";
import { $ } from "./dom.js";
import { isMember, isRacePlaying } from "./race.js";
import { showReply } from "./reply.js";

const STANDINGS = { standings: true };

let choice = null; // STANDINGS, { name }, or null until there is something to show

export const followed = () => choice;

// Called on arriving at an address. One with a race opens on that race.
export function resetFollowing() {
  choice = currentAddress().race ? STANDINGS : null;
}

// Called for each view of `/`, with the runs that have just begun.
export function follow(view, begun) {
  const isRemoved = choice?.name && view.known && !view.board;
  if (isRemoved) choice = null;
  if (begun.length) choice = placeOf(begun);
  else if (!choice && view.playing.length) choice = placeOf(view.playing);
  else if (!choice && view.played_last) choice = placeOf([view.played_last]);
}

// Returns what to show for these runs: a lone run's board, or else the standings. Loops count only if
// there is no other run.
function placeOf(runs) {
  const single = runs.filter((run) => !run.loop);
  const wanted = single.length ? single : runs;
  return isRacePlaying() || wanted.length > 1 || isMember(wanted[0]) ? STANDINGS : { name: wanted[0].name };
}

// The header says whether the page follows, and if it does not, links back to `/`.
export function showFollowing() {
  $("#following").classList.toggle("stopped", !currentAddress().isFollowing);
}

// The screen must not change under someone who is using it. So the use of a field, a button or the
// chart gives what is on the screen its own address, as a new entry in the history.
export function stopFollowing(view) {
  if (!currentAddress().isFollowing) return;
  history.pushState(null, "", view.name ? `?name=${view.name}` : "?standings");
  showFollowing();
  showReply("No longer following. “Follow live” is at the top.", "done");
}
