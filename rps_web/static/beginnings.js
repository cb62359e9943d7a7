// Compares each view with the ones before it, to find the runs that have begun to play.

import { isSameRun } from "./race.js";

const REMEMBERED = 1000; // runs

let wasPlaying = []; // the runs that played in the last view
const seenRuns = new Set();
let firstViewAt;

// Returns the runs that play in this view, and did not in the last. What is already playing when the
// page opens has not just begun.
export function runsThatBegan(view) {
  if (firstViewAt === undefined) [firstViewAt, wasPlaying] = [performance.now(), view.playing];
  const begun = view.playing.filter((run) => !wasPlaying.some((each) => isSameRun(each, run)));
  // A loop that an outage hides does not begin again afterwards. One that is paused stays live.
  const hiddenLoops = wasPlaying.filter((run) => run.loop && !view.live.includes(run.name));
  wasPlaying = [...view.playing, ...hiddenLoops];
  const missed = missedRun(view.played_last);
  for (const { run } of [...view.playing, ...(missed ? [missed] : [])]) remember(run);
  return missed && view.playing.every((run) => run.loop) ? [...begun, missed] : begun;
}

// At full speed, a whole run can fall between two views. Then it is known only as the one that played last.
function missedRun(last) {
  if (last?.finished_ago == null || seenRuns.has(last.run)) return null;
  return 1000 * last.finished_ago < performance.now() - firstViewAt ? last : null;
}

function remember(run) {
  seenRuns.add(run);
  if (seenRuns.size > REMEMBERED) seenRuns.delete(seenRuns.values().next().value);
}
