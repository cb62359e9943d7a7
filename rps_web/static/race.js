// Keeps the list of the race's members. A member is one run, as { name, run }. The server only
// ranks the runs on this list, so these are all the rules for who is in a race:
//
// - the runs that one press starts or resumes are a race, and so are runs that are seen playing together;
// - a run that is seen playing while a member plays joins them;
// - a member never leaves. The list lasts until the next race begins, and one run alone is no race.
//
// A loop is never a member, since its next run soon takes the place of this one.

const MAX_MEMBERS = 60; // the server's limit

let members = [];
let isPlaying = false; // whether a member was playing in the last view

export const isSameRun = (one, other) => one.name === other.name && one.run === other.run;
const isAmong = (runs) => (run) => runs.some((each) => isSameRun(each, run));
export const isMember = (run) => isAmong(members)(run);
export const isRacePlaying = () => isPlaying;

// The members as the address has them: "ann.1f3a,bob.77c0".
export const raceList = () => members.map(({ name, run }) => `${name}.${run}`).join();

// Takes the list from an address. Back can lead to an older copy of our list, which is ignored.
export function adoptRace(list) {
  const items = list.split(",").map((item) => item.split("."));
  const runs = items.map(([name, ...run]) => ({ name, run: run.join(".") })); // the server checks them
  if (!runs.every(isMember)) [members, isPlaying] = [runs, false];
}

export function forgetRace() {
  [members, isPlaying] = [[], false];
}

// A name has one row in the race, so a member's later run stays outside.
function join(runs) {
  const newcomers = runs.filter((run) => !members.some((each) => each.name === run.name));
  members = [...members, ...newcomers].slice(0, MAX_MEMBERS);
}

function startRace(runs) {
  members = runs.slice(0, MAX_MEMBERS);
}

// Called for each view, with the runs that are playing and those of them that have just begun.
export function watchRuns(playing, begun) {
  const rivals = playing.filter((run) => !run.loop);
  const hasNewRival = begun.some((run) => !run.loop && !isMember(run));
  if (!isPlaying && (hasNewRival || !members.length) && rivals.length > 1) startRace(rivals);
  isPlaying = rivals.some(isMember);
  if (isPlaying) join(rivals);
}

// Call this when a button is pressed that starts or resumes runs. It returns a function, to be called
// with those runs once the server has named them. That function uses the race as it was at the press,
// since the views that come meanwhile may show only some of the runs.
export function beginPress({ paused } = {}) {
  const [before, wasPlaying] = [members, isPlaying];
  return (runs) => {
    if (wasPlaying) join(paused ? [] : runs);
    else if (runs.length > 1 && !runs.every(isAmong(before))) startRace(runs);
  };
}
