// Draws two tables: the race, as the server has ranked it, and the ranking of finished results.
// A name that is playing again is in both, because it keeps its rank until the new run finishes.

import { $, cloneTemplate, setDisabled, setText } from "./dom.js";
import { count, number, signed } from "./format.js";
import { removeTournament } from "./replay.js";
import { withReply } from "./reply.js";
import { postJson } from "./server.js";

const MOVE_MS = 350; // for a row to slide to its new place
const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");
const sumOf = (totals) => totals.move_total + totals.outcome_total;
const bestFirst = (a, b) => sumOf(b.last) - sumOf(a.last) || (a.name < b.name ? -1 : 1);

export function showStandings(view) {
  const entries = view.standings ?? [];
  const racing = entries.filter((entry) => entry.racing);
  const ranked = entries.filter((entry) => entry.last).sort(bestFirst);
  const unranked = entries.filter((entry) => !entry.racing && !entry.last);
  $("#standings").hidden = !entries.length;
  // The server compares the lengths of all the results, shown or not. The live guides count too.
  const lengths = new Set([...racing, ...ranked.map((entry) => entry.last)].map((run) => run.rounds));
  $("#standings").classList.toggle("mixed-lengths", view.mixed_lengths || lengths.size > 1);
  $("#race-controls").hidden = !view.controls;
  $("#resume-all").classList.toggle("main", racing.some((entry) => entry.phase === "paused"));
  const isOver = racing.every((entry) => entry.phase === "finished" && !entry.loops);
  for (const button of $("#race-controls").children) setDisabled(button, isOver);
  setText($("#race-title"), !isOver ? "Playing now" : racing.length ? "Last race" : "Nothing is playing");
  setText($("#race-round"), view.race_round ? `by the sum after round ${number(view.race_round)}` : "");
  const hasRivals = racing.filter((entry) => entry.place).length > 1;
  const hasRanks = ranked.every((entry) => entry.last_rank); // there are none while names may be missing
  showTable("race", racing, (row, entry) => showRacer(row, entry, view.race_round, { hasRivals, hasRanks }));
  $("#results").hidden = !ranked.length && !unranked.length;
  showTable("results", [...ranked, ...unranked], (row, entry) => showResult(row, entry, view));
  const shown = view.total > entries.length && `${number(entries.length)} of ${number(view.total)}`;
  setText($("#omitted"), shown ? `Showing ${shown} tournaments. The CSV has them all.` : "");
}

// Rows are reused and moved only when they must be, so that a click on one is not lost.
function showTable(section, entries, showRow) {
  const body = $(`#${section} tbody`);
  const unused = new Map([...body.rows].map((row) => [row.dataset.name, row]));
  const rows = entries.map((entry) => {
    const row = unused.get(entry.name) ?? newRow(section, entry.name);
    unused.delete(entry.name);
    showRow(row, entry);
    return row;
  });
  body.parentElement.hidden = !rows.length;
  for (const row of unused.values()) row.remove();
  if (rows.some((row, index) => row !== body.rows[index])) reorder(body, rows);
}

function newRow(section, name) {
  const row = cloneTemplate("#row").firstElementChild;
  for (const cell of row.querySelectorAll(`[data-only]:not([data-only=${section}])`)) cell.remove();
  row.dataset.name = name;
  setText($("a", row), name);
  $("a", row).href = `?name=${name}`;
  $("button", row)?.setAttribute("aria-label", `Remove ${name}`);
  return row;
}

// Each row that moves slides from where it was, so that overtaking can be followed by eye.
function reorder(body, rows) {
  const top = (row) => row.getBoundingClientRect().top - body.getBoundingClientRect().top;
  const oldTops = [...body.rows].map((row) => [row, top(row)]);
  for (const [index, row] of rows.entries()) {
    if (row !== body.rows[index]) body.insertBefore(row, body.rows[index] ?? null);
  }
  if (reducedMotion.matches) return;
  for (const animation of body.getAnimations({ subtree: true })) animation.cancel();
  for (const [row, distance] of oldTops.map(([row, oldTop]) => [row, oldTop - top(row)])) {
    if (distance) row.animate({ translate: [`0 ${distance}px`, "0 0"] }, { duration: MOVE_MS, easing: "ease-out" });
  }
}

// A racer has no place, and no totals to compare, until it has reached the race's round.
function showRacer(row, entry, round, { hasRivals, hasRanks }) {
  const { place, gap, scored, rounds, last } = entry;
  const [hasFinished, leads] = [entry.phase === "finished", entry.leader && hasRanks];
  row.className = leads ? "first" : "";
  setText($(".rank", row), place && hasRanks ? `${place}` : "");
  const standing = leads ? "leader" : gap ? signed(gap) : hasRivals && !entry.leader ? "level" : "";
  setText($(".gap", row), place || !round ? standing : "not ranked");
  showBadge(row, hasFinished && entry.loops ? "loops" : entry.phase);
  $("progress", row).value = scored / rounds;
  showTotals(row, place ? entry : {}, place && Math.min(round, rounds));
  const finalSum = hasFinished && last && `final sum ${number(sumOf(last))}`;
  setText($(".rounds", row), finalSum || `${number(scored)} of ${number(rounds)}`);
}

// The numbers are those of the last finished result. Without one, they say how far the run came.
function showResult(row, entry, view) {
  const { last, last_rank: rank, live, phase } = entry;
  const mayBePlaying = live || ["unknown", "resuming"].includes(phase);
  row.className = rank === 1 ? "first" : "";
  setText($(".rank", row), rank ? number(rank) : "");
  if (phase === "finished") showBadge(row, entry.loops ? "loops" : "");
  else if (live) showBadge(row, entry.loops ? "loops" : "playing again");
  else showBadge(row, last && !mayBePlaying ? `last run ${phase}` : phase);
  showTotals(row, last ?? entry, last?.rounds);
  setText($(".rounds", row), last ? number(last.rounds) : `${number(entry.scored)} of ${number(entry.rounds)}`);
  setText($(".time", row), entry.played);
  row.dataset.run = entry.run;
  $("button", row).hidden = !view.controls || mayBePlaying;
}

function showBadge(row, text) {
  setText($(".badge", row), text);
  $(".badge", row).className = `badge ${text.split(" ").at(-1)}`;
}

// Without `rounds` the run is not ranked, so it has no sum to compare.
function showTotals(row, { move_total, outcome_total }, rounds) {
  const sum = rounds === undefined ? null : move_total + outcome_total;
  const cells = { move: move_total, outcome: outcome_total, sum };
  for (const [cell, value] of Object.entries(cells)) setText($(`.${cell}`, row), value == null ? "–" : number(value));
  setText($(".per-round", row), rounds ? (sum / rounds).toFixed(2) : "–");
}

function controlAll(button, action, done) {
  withReply(button.textContent, "Waiting for the producers to confirm…", async () => {
    const { confirmed, failed } = await postJson("control/all", { action });
    const summary = `${done} ${count(confirmed.length, "tournament")}`;
    const reasons = Object.entries(failed).map(([name, reason]) => `${name}: ${reason}`);
    if (!reasons.length) return summary;
    throw new Error([`${summary}, but not all confirmed:`, ...reasons].join("\n"));
  });
}

$("#pause-all").onclick = ({ target }) => controlAll(target, "pause", "Paused");
$("#resume-all").onclick = ({ target }) => controlAll(target, "resume", "Resumed");
$("#results tbody").onclick = ({ target }) => {
  const { name, run } = target.closest("tr").dataset;
  if (target.matches("button")) removeTournament(name, run);
};
