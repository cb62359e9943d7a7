// The rows that the race and the standings share: how they are made, filled in and reordered.

import { $, cloneTemplate, setText } from "./dom.js";
import { number } from "./format.js";

const MOVE_MS = 350; // for a row to slide to its new place
const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");

export const sumOf = (totals) => totals.move_total + totals.outcome_total;

// Rows are reused and moved only when they must be, so that a click on one is not lost.
// `section` is "race" or "results", and decides which cells a row has.
export function showRows(body, section, entries, showRow) {
  const unused = new Map([...body.rows].map((row) => [row.dataset.name, row]));
  const rows = entries.map((entry) => {
    const row = unused.get(entry.name) ?? newRow(section, entry.name);
    unused.delete(entry.name);
    showRow(row, entry);
    return row;
  });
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

export function showBadge(row, text) {
  setText($(".badge", row), text);
  $(".badge", row).className = `badge ${text.split(" ").at(-1)}`;
}

// Without `rounds` the run is not ranked, so it has no sum to compare.
export function showTotals(row, { move_total, outcome_total }, rounds) {
  const sum = rounds === undefined ? null : move_total + outcome_total;
  const cells = { move: move_total, outcome: outcome_total, sum };
  for (const [cell, value] of Object.entries(cells)) setText($(`.${cell}`, row), value == null ? "–" : number(value));
  setText($(".per-round", row), rounds ? (sum / rounds).toFixed(2) : "–");
}
