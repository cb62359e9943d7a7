// Shows every tournament. Rows are kept and not made anew, so that a click or the focus is never lost.

import { $, copyOf, number, write } from "./dom.js";

const body = $("#standings tbody");
let rows = new Map();

export function showStandings(entries) {
  $("#standings").hidden = !entries.length;
  rows = new Map(entries.map(({ name }) => [name, rows.get(name) ?? copyOf("#entry").firstElementChild]));
  for (const entry of entries) showEntry(rows.get(entry.name), entry);
  const order = [...rows.values()];
  if (order.length !== body.children.length || order.some((row, place) => row !== body.children[place])) {
    body.replaceChildren(...order);
  }
}

function showEntry(row, entry) {
  const { name, rank, phase, rounds, scored, move_total, outcome_total } = entry;
  const known = (value) => (value === null ? "–" : number(value));
  write($("a", row), name);
  $("a", row).href = `?name=${name}`;
  row.className = rank === 1 ? "first" : "";
  write($(".rank", row), rank ? `${rank}` : "");
  write($(".badge", row), rank && entry.live ? "loops" : phase);
  $(".badge", row).className = `badge ${phase}`;
  $(".badge", row).hidden = rank && !entry.live;
  $("progress", row).hidden = rank || !entry.live;
  $("progress", row).value = scored / rounds;
  write($(".move", row), known(move_total));
  write($(".outcome", row), known(outcome_total));
  write($(".sum", row), rank ? number(move_total + outcome_total) : "");
  write($(".rounds", row), rank ? number(rounds) : `${number(scored)} of ${number(rounds)}`);
  write($(".time", row), entry.played);
}
