// Shows every tournament. Rows are kept and not made anew, so that a click or the focus is never lost.

import { $, cloneTemplate, number, setText } from "./dom.js";

const body = $("#standings tbody");
let rows = new Map();

export function showStandings(entries) {
  $("#standings").hidden = !entries.length;
  rows = new Map(entries.map(({ name }) => [name, rows.get(name) ?? cloneTemplate("#entry").firstElementChild]));
  for (const entry of entries) showEntry(rows.get(entry.name), entry);
  const order = [...rows.values()];
  if (order.length !== body.children.length || order.some((row, place) => row !== body.children[place])) {
    body.replaceChildren(...order);
  }
}

function showEntry(row, entry) {
  const { name, rank, phase, rounds, scored, move_total, outcome_total } = entry;
  const known = (value) => (value === null ? "–" : number(value));
  setText($("a", row), name);
  $("a", row).href = `?name=${name}`;
  row.className = rank === 1 ? "first" : "";
  setText($(".rank", row), rank ? `${rank}` : "");
  setText($(".badge", row), rank && entry.live ? "loops" : phase);
  $(".badge", row).className = `badge ${phase}`;
  $(".badge", row).hidden = rank && !entry.live;
  $("progress", row).hidden = rank || !entry.live;
  $("progress", row).value = scored / rounds;
  setText($(".move", row), known(move_total));
  setText($(".outcome", row), known(outcome_total));
  setText($(".sum", row), rank ? number(move_total + outcome_total) : "");
  setText($(".rounds", row), rank ? number(rounds) : `${number(scored)} of ${number(rounds)}`);
  setText($(".time", row), entry.played);
}
