// Draws the race as the server has ranked it, and below it the live runs that are not members.
// It also has the two buttons that steer them all.

import { $, setDisabled, setText, whileBusy } from "./dom.js";
import { count, number, signed } from "./format.js";
import { hasProducer, isOver, mayBePlaying } from "./game.js";
import { beginPress } from "./race.js";
import { withReply } from "./reply.js";
import { showBadge, showRows, showTotals, sumOf } from "./rows.js";
import { postJson } from "./server.js";

const isUnfinished = (entry) => mayBePlaying(entry) && (entry.loops || !isOver(entry.phase));

// Returns the entries that it shows.
export function showRace(view) {
  const { members = [], round = 0 } = view.race ?? {};
  const entries = view.standings ?? [];
  const isInRace = (entry) => members.some((each) => !each.absence && each.name === entry.name);
  const others = entries.filter((entry) => hasProducer(entry) && isUnfinished(entry) && !isInRace(entry));
  const all = [...members, ...others];

  const isOn = (members.length ? members : others).some(isUnfinished);
  setText($("#race-title"), isOn ? "Playing now" : members.length ? "Last race" : "Nothing is playing");
  setText($("#race-round"), round ? `by the sum after round ${number(round)}` : "");
  $("#race-controls").hidden = !view.controls;
  $("#resume-all").classList.toggle("main", all.some((entry) => entry.phase === "paused"));
  for (const button of $("#race-controls").children) setDisabled(button, !all.some(isUnfinished));

  const hasRivals = members.filter((entry) => entry.place).length > 1;
  const hasRanks = entries.every((entry) => !entry.last || entry.last_rank); // none while names may be missing
  $("#race table").hidden = !all.length;
  $("#others-heading").hidden = !members.length || !others.length;
  showRows($("#members"), "race", members, (row, entry) => showMember(row, entry, round, { hasRivals, hasRanks }));
  showRows($("#others"), "race", others, showOther);
  const isAbsent = members.some((entry) => entry.absence && entry.absence !== "unknown");
  setText($("#race-note"), isAbsent ? "Nobody has a place, because a run of this race was replaced or removed." : "");
  return all.filter((entry) => !entry.absence);
}

// A member has no totals to compare until it has reached the race's round.
function showMember(row, entry, round, { hasRivals, hasRanks }) {
  const { place, gap, leader } = entry;
  const isCompared = entry.move_total != null;
  row.className = leader && hasRanks ? "first" : "";
  setText($(".rank", row), place && hasRanks ? `${place}` : "");
  const standing = leader ? (hasRanks ? "leader" : "") : gap ? signed(gap) : hasRivals ? "level" : "";
  setText($(".gap", row), isCompared || !round ? standing : "not ranked");
  showTotals(row, entry, isCompared ? Math.min(round, entry.rounds) : undefined);
  if (entry.absence) showLane(row, entry.absence, null, entry.final_sum);
  else showProgress(row, entry);
}

// Its totals are those of its own round, so it has no sum to compare.
function showOther(row, entry) {
  showTotals(row, entry);
  showProgress(row, entry);
}

function showProgress(row, entry) {
  const hasFinished = entry.phase === "finished";
  showLane(row, hasFinished && entry.loops ? "loops" : entry.phase, entry, hasFinished && entry.last && sumOf(entry.last));
}

function showLane(row, badge, progress, finalSum) {
  showBadge(row, badge);
  $("progress", row).hidden = !progress;
  if (progress) $("progress", row).value = progress.scored / progress.rounds;
  const rounds = progress ? `${number(progress.scored)} of ${number(progress.rounds)}` : "";
  setText($(".rounds", row), finalSum ? `final sum ${number(finalSum)}` : rounds);
}

// `onConfirmed` gets the runs that obeyed.
function controlAll(button, action, done, onConfirmed) {
  const send = async () => {
    const { confirmed, failed, runs } = await postJson("control/all", { action });
    onConfirmed?.(runs);
    const summary = `${done} ${count(confirmed.length, "tournament")}`;
    const reasons = Object.entries(failed).map(([name, reason]) => `${name}: ${reason}`);
    if (!reasons.length) return summary;
    throw new Error([`${summary}, but not all confirmed:`, ...reasons].join("\n"));
  };
  whileBusy(button, () => withReply(button.textContent, "Waiting for the producers to confirm…", send));
}

$("#pause-all").onclick = ({ target }) => controlAll(target, "pause", "Paused");
$("#resume-all").onclick = ({ target }) => controlAll(target, "resume", "Resumed", beginPress());
