// The board's chart: keeps it drawn, and looks up the round that the pointer or the keyboard selects.

import { saveChartImage } from "./chart_image.js";
import { $, download, isDisabled, setDisabled, setText } from "./dom.js";
import { number, signed, versus } from "./format.js";
import { INTERPRETATIONS, playIn, showsLastResult } from "./game.js";
import { colour, plot } from "./plot.js";
import { hideReply, showReply } from "./reply.js";
import { request } from "./server.js";

const area = $("#plot");
let board;
let box; // the rectangle that the lines are drawn in, in pixels
let drawnKey;
let selectedRound = null;
let isFetching = false;

const lastRound = () => board.leads.move.at(-1)[0];
const runQuery = () => (showsLastResult(board) ? "?result=last" : "");
const roundAt = ({ clientX }) =>
  (board.rounds * (clientX - area.getBoundingClientRect().left - box.left)) / (box.right - box.left);

export function showChart(fresh) {
  if (fresh.run !== board?.run) select(null);
  board = fresh;
  setText($("#log"), logNote());
  $("#csv").href = `api/tournaments/${board.name}/rounds.csv${runQuery()}`;
  $("#csv").hidden = board.log === "missing";
  setDisabled($("#image"), !board.last.length); // there are no rows until the chart is complete
  draw();
}

function logNote() {
  if (board.log !== "missing") return board.log === "reading" ? "reading the log…" : "";
  return lastRound() ? `the broker's log ends at round ${number(lastRound())}` : "the broker lacks the log of this run";
}

function draw() {
  const { width, height } = area.getBoundingClientRect();
  const key = [board.name, board.run, lastRound(), width, height, colour("ink")].join();
  if (key === drawnKey || !width) return;
  drawnKey = key;
  const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
  box = { left: 3.2 * rem, right: width - rem, top: 0.8 * rem, bottom: height - 1.5 * rem }; // as #needle in board.css
  $("#chart").replaceChildren(...plot(board, box, rem));
  const leads = INTERPRETATIONS.map((each) => `${each} ${board.leads[each].at(-1)[1]}`);
  $("#chart").setAttribute("aria-label", `The lead after round ${lastRound()}: ${leads.join(", ")}`);
  area.setAttribute("aria-valuemax", lastRound());
}

// Selects a round, or none. One request is in flight at a time, and the latest selection follows it.
async function select(round) {
  selectedRound = round === null ? null : Math.min(Math.max(1, Math.round(round)), lastRound());
  if (!selectedRound) $("#probe").hidden = $("#needle").hidden = true;
  if (!selectedRound || isFetching) return;
  isFetching = true;
  const requested = selectedRound;
  const row = await request(`round/${board.name}/${requested}${runQuery()}`).catch((error) => {
    selectedRound = null; // the last read-out must not pass for this round's
    showReply(`Round ${number(requested)} cannot be shown: ${error.message}`, "failed");
  });
  isFetching = false;
  if (selectedRound && row?.run === board.run) showRound(row);
  if (selectedRound !== requested) select(selectedRound);
}

function showRound(row) {
  const position = row.round / board.rounds;
  $("#needle").style.setProperty("--position", position);
  $("#probe").classList.toggle("left", position > 0.5);
  setText($("#probe b"), `Round ${number(row.round)}: the opponent plays ${playIn(row, "move").opponent_shape}`);
  for (const interpretation of INTERPRETATIONS) {
    const { shape, outcome, points, total, opponent_total } = playIn(row, interpretation);
    const totals = `${versus(total, opponent_total)}, lead\u00a0${signed(total - opponent_total)}`;
    setText($(`#probe .${interpretation}`), `${interpretation}: ${shape}, ${outcome} +${points}, ${totals}`);
  }
  $("#probe").hidden = $("#needle").hidden = false;
  area.setAttribute("aria-valuenow", row.round);
  area.setAttribute("aria-valuetext", $("#probe").innerText);
}

new ResizeObserver(() => board && draw()).observe(area);
// A finger that lands on the chart may be about to scroll, so it takes a tap to open the read-out.
area.onclick = (event) => select(event.target.closest("#probe") ? null : roundAt(event));
area.onpointermove = (event) => {
  if ((event.pointerType === "mouse" || selectedRound) && !event.target.closest("#probe")) select(roundAt(event));
};
area.onpointercancel = area.onblur = () => select(null);
area.onpointerleave = (event) => event.pointerType === "mouse" && select(null);
area.onfocus = () => area.matches(":focus-visible") && select(selectedRound ?? Infinity);
area.onkeydown = (event) => {
  const [round, jump] = [selectedRound ?? lastRound(), Math.ceil(board.rounds / 20)];
  const moves = { ArrowLeft: round - 1, ArrowRight: round + 1, PageDown: round - jump, PageUp: round + jump };
  const target = { ...moves, Home: 1, End: Infinity, Escape: null }[event.key];
  if (target === undefined) return;
  event.preventDefault();
  select(target);
};
// A browser gives no cause for a download that fails, so the rounds are fetched first.
$("#csv").onclick = async (event) => {
  event.preventDefault();
  const { name } = board;
  showReply("Fetching the rounds…", "pending");
  try {
    const text = await request($("#csv").getAttribute("href"), { seconds: 600 });
    download(`${name}.csv`, new Blob([text], { type: "text/csv" }));
    hideReply();
  } catch (error) {
    showReply(`No CSV: ${error.message}`, "failed");
  }
};
$("#image").onclick = (event) => {
  event.preventDefault();
  if (!isDisabled($("#image"))) saveChartImage(board);
};
