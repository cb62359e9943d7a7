// The board's chart: keeps it drawn, and looks up the round that the pointer or the keyboard selects.

import { saveChartImage } from "./chart_image.js";
import { $, setDisabled, setText } from "./dom.js";
import { number, withLead } from "./format.js";
import { INTERPRETATIONS, LABELS, playIn, showsLastResult } from "./game.js";
import { colour, plot } from "./plot.js";
import { showReply } from "./reply.js";
import { request } from "./server.js";

const PROMPT = "Point or tap to look up a round.";
const area = $("#plot");
let board;
let box; // the rectangle that the lines are drawn in, in pixels
let drawnKey;
let selectedRound = null;
let shownRow = null; // of the selected round, once it has been fetched
let isFetching = false;

const lastRound = () => board.leads.move.at(-1)[0];
const runQuery = () => (showsLastResult(board) ? "?result=last" : "");
const roundAt = ({ clientX }) =>
  (board.rounds * (clientX - area.getBoundingClientRect().left - box.left)) / (box.right - box.left);

export function showChart(fresh) {
  if (fresh.run !== board?.run) selectedRound = shownRow = null;
  board = fresh;
  setText($("#log"), logNote());
  // Without rounds there is nothing to look up, and the note above says why.
  const isEmpty = ["missing", "not kept"].includes(board.log) && !lastRound();
  area.hidden = $("#probe").hidden = isEmpty;
  $("#csv").href = `api/tournaments/${board.name}/rounds.csv${runQuery()}`;
  $("#csv").download = `${board.name}.csv`;
  setDisabled($("#csv"), ["missing", "not kept"].includes(board.log));
  setDisabled($("#image"), !board.last.length); // there are no rows until the chart is complete
  draw();
}

function logNote() {
  if (board.log === "not kept") return "this server does not have the guide of this run";
  if (board.log !== "missing") return board.log === "reading" ? "reading the log…" : "";
  return lastRound() ? `the broker's log ends at round ${number(lastRound())}` : "the broker lacks the log of this run";
}

function draw() {
  const { width, height } = area.getBoundingClientRect();
  const key = [board.name, board.run, lastRound(), shownRow?.round, width, height, colour("ink")].join();
  if (key === drawnKey || !width) return;
  drawnKey = key;
  const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
  box = { left: 3.2 * rem, right: width - rem, top: 0.8 * rem, bottom: height - 1.5 * rem };
  $("#chart").replaceChildren(...plot(board, box, rem, shownRow?.round));
  showReadOut(shownRow);
  const leads = INTERPRETATIONS.map((each) => `${each} ${board.leads[each].at(-1)[1]}`);
  $("#chart").setAttribute("aria-label", `The lead after round ${lastRound()}: ${leads.join(", ")}`);
  area.setAttribute("aria-valuemax", lastRound());
}

// Selects a round, or none. One request is in flight at a time, and the latest selection follows it.
async function select(round) {
  selectedRound = round === null ? null : Math.min(Math.max(1, Math.round(round)), lastRound());
  if (!selectedRound) shownRow = null;
  draw();
  if (!selectedRound || isFetching) return;
  isFetching = true;
  const requested = selectedRound;
  const row = await request(`round/${board.name}/${requested}${runQuery()}`).catch((error) => {
    selectedRound = null; // the last read-out must not pass for this round's
    showReply(`Round ${number(requested)} cannot be shown: ${error.message}`, "failed");
  });
  isFetching = false;
  if (selectedRound && row?.run === board.run) shownRow = row;
  draw();
  if (selectedRound !== requested) select(selectedRound);
}

// Without a row, the read-out is the chart's legend.
function showReadOut(row) {
  setText($("#probe b"), row ? `Round ${number(row.round)}: against ${playIn(row, "move").opponent_shape}` : PROMPT);
  for (const each of INTERPRETATIONS) {
    const play = row && playIn(row, each);
    setText($(`#probe .${each}`), play ? `${each}: ${play.shape}, ${play.outcome} +${play.points}, ${withLead(play)}` : LABELS[each]);
  }
  area.setAttribute("aria-valuenow", row?.round ?? lastRound());
  area.setAttribute("aria-valuetext", $("#probe").innerText);
}

// A tap or a key also brings the whole plot and its read-out into view.
function selectAndReveal(round) {
  select(round);
  for (const part of [area, $("#probe")]) part.scrollIntoView({ block: "nearest" });
}

new ResizeObserver(() => board && draw()).observe(area);
// A finger that lands on the chart may be about to scroll, so it takes a tap to select a round.
area.onclick = (event) => selectAndReveal(roundAt(event));
area.onpointermove = (event) => (event.pointerType === "mouse" || selectedRound) && select(roundAt(event));
area.onpointercancel = area.onblur = () => select(null);
area.onpointerleave = (event) => event.pointerType === "mouse" && select(null);
area.onfocus = () => area.matches(":focus-visible") && select(selectedRound ?? Infinity);
area.onkeydown = (event) => {
  const [round, jump] = [selectedRound ?? lastRound(), Math.ceil(board.rounds / 20)];
  const moves = { ArrowLeft: round - 1, ArrowRight: round + 1, PageDown: round - jump, PageUp: round + jump };
  const target = { ...moves, Home: 1, End: Infinity, Escape: null }[event.key];
  if (target === undefined) return;
  event.preventDefault();
  selectAndReveal(target);
};
$("#image").onclick = (event) => {
  event.preventDefault();
  saveChartImage(board);
};
