// Draws the ranking of finished results, below the race. A name that is playing again is in both
// tables, because it keeps its rank until the new run finishes.

import { $, setText } from "./dom.js";
import { number } from "./format.js";
import { hasProducer, mayBePlaying } from "./game.js";
import { showRace } from "./race_table.js";
import { removeTournament } from "./replay.js";
import { showBadge, showRows, showTotals, sumOf } from "./rows.js";

const bestFirst = (a, b) => sumOf(b.last) - sumOf(a.last) || (a.name < b.name ? -1 : 1);

export function showStandings(view) {
  const entries = view.standings ?? [];
  const ranked = entries.filter((entry) => entry.last).sort(bestFirst);
  const unranked = entries.filter((entry) => !entry.last && !hasProducer(entry));
  $("#standings").hidden = !entries.length;
  const racing = showRace(view);
  // The server compares the lengths of all the results, shown or not. The live guides count too.
  const lengths = new Set([...racing, ...ranked.map((entry) => entry.last)].map((run) => run.rounds));
  $("#standings").classList.toggle("mixed-lengths", view.mixed_lengths || lengths.size > 1);
  $("#results").hidden = !ranked.length && !unranked.length;
  showRows($("#results tbody"), "results", [...ranked, ...unranked], (row, entry) => showResult(row, entry, view));
  const shown = view.total > entries.length && `${number(entries.length)} of ${number(view.total)}`;
  setText($("#omitted"), shown ? `Showing ${shown} tournaments. The CSV has them all.` : "");
}

// The numbers are those of the last finished result. Without one, they say how far the run came.
function showResult(row, entry, view) {
  const { last, last_rank: rank, live, phase } = entry;
  row.className = rank === 1 ? "first" : "";
  setText($(".rank", row), rank ? number(rank) : "");
  if (phase === "finished") showBadge(row, entry.loops ? "loops" : "");
  else if (live) showBadge(row, entry.loops ? "loops" : "playing again");
  else showBadge(row, last && !mayBePlaying(entry) ? `last run ${phase}` : phase);
  showTotals(row, last ?? entry, last?.rounds);
  setText($(".rounds", row), last ? number(last.rounds) : `${number(entry.scored)} of ${number(entry.rounds)}`);
  setText($(".time", row), entry.played);
  row.dataset.run = entry.run;
  $("button", row).hidden = !view.controls || mayBePlaying(entry);
}

$("#results tbody").onclick = ({ target }) => {
  const { name, run } = target.closest("tr").dataset;
  if (target.matches("button")) removeTournament(target, name, run);
};
