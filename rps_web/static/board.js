// Draws one tournament: its progress, and a card with the totals and last rounds of each interpretation.

import { currentAddress } from "./address.js";
import { showChart } from "./chart.js";
import { $, cloneTemplate, element, setText } from "./dom.js";
import { count, number, versus } from "./format.js";
import { INTERPRETATIONS, isLooping, playIn, showsLastResult } from "./game.js";

const HANDS = { rock: "✊", paper: "✋", scissors: "✌️" };
const NO_SCORE = { total: 0, opponent_total: 0, wins: 0, draws: 0, losses: 0 };
const TILES = 5;

for (const interpretation of INTERPRETATIONS) $(`#${interpretation}`).append(cloneTemplate("#card"));

let runOnScreen;

export function showBoard(board) {
  setText($("#phase"), board.phase);
  $("#phase").className = `badge ${board.phase}`;
  setText($("#facts"), board.facts.join(" · "));
  $("#progress").value = board.scored / board.rounds;
  showOtherRun(board);
  for (const interpretation of INTERPRETATIONS) showCard(board, interpretation);
  // A loop keeps its last report on the screen, so that the controls do not move between runs.
  const reported = board.result ?? (isLooping(board) ? board.previous : null);
  setText($("#delivery"), reported ? deliveryReport(reported.delivery, !board.result) : "");
  fitTotals({ reset: board.run !== runOnScreen });
  runOnScreen = board.run;
  showChart(board);
}

// The link between a run that did not finish and the last one under its name that did.
function showOtherRun(board) {
  $("#to-last-result").hidden = !board.previous || Boolean(board.result) || isLooping(board);
  $("#to-last-result").href = `?name=${board.name}&result=last`;
  $("#no-last-result").hidden = !currentAddress().lastResult || Boolean(board.result);
  $("#to-current-run").hidden = !showsLastResult(board);
  $("#to-current-run a").href = `?name=${board.name}`;
}

function showCard(board, interpretation) {
  const card = $(`#${interpretation}`);
  const final = board.result?.[interpretation];
  const score = board[interpretation] ?? NO_SCORE;
  const round = score.wins + score.draws + score.losses;
  const lead = score.total - score.opponent_total;
  const plays = recentPlays(board, interpretation, round);
  const latest = plays[0]?.round === round ? plays[0] : null;
  setText($(".player", card), board.player);
  setText($(".total", card), number(score.total));
  setText($(".opponent-total", card), number(score.opponent_total));
  setText($(`#pinned-totals .${interpretation} b`), versus(score.total, score.opponent_total));
  setText($(".hand", card), HANDS[latest?.shape] ?? "");
  setText($(".opponent-hand", card), HANDS[latest?.opponent_shape] ?? "");
  setText($(".shape", card), latest?.shape ?? "");
  setText($(".opponent-shape", card), latest?.opponent_shape ?? "");
  setText($(".verdict", card), verdict(board.player, lead, final));
  $(".verdict", card).className = `verdict ${lead > 0 ? "win" : lead < 0 ? "loss" : "draw"} ${final ? "final" : ""}`;
  const record = Object.entries({ won: score.wins, drawn: score.draws, lost: score.losses });
  setText($(".record", card), record.map(([word, rounds]) => `${number(rounds)}\u00a0${word}`).join(" · "));
  $(".recent", card).replaceChildren(...plays.map(tile));
  setText($(".previous", card), board.previous ? previousRun(board.previous, interpretation) : "");
}

// The last rounds up to `round`, newest first. A card shows its own scorer's round, but the rows from
// the log end at the slower scorer's. At speed the two always differ, and the older rows fill the
// tiles so that they do not flicker. When the run stands still, only adjacent rounds are shown.
function recentPlays(board, interpretation, round) {
  const score = board.scores?.[interpretation];
  const own = score?.last && score.round === round ? [{ ...score.last, round }] : [];
  const isMoving = board.phase === "playing" && !board.state.waiting_for.length;
  const logged = board.last
    .filter((row) => row.round <= round - own.length && (isMoving || row.round > round - TILES))
    .map((row) => playIn(row, interpretation));
  return [...own, ...logged].slice(0, TILES);
}

function verdict(player, lead, final) {
  if (!lead) return final ? "A draw" : "Level";
  const who = lead > 0 ? player : "Opponent";
  return `${who} ${final ? "win" : "lead"}${who === "You" ? "" : "s"} by ${number(Math.abs(lead))}`;
}

function tile({ round, shape, opponent_shape, outcome, points }) {
  const hands = element("span", `${HANDS[shape]} ${HANDS[opponent_shape]}`);
  hands.title = `${shape} against ${opponent_shape}`;
  hands.setAttribute("role", "img");
  const item = element("li", number(round), hands, element("b", `${outcome} +${points}`));
  item.className = outcome;
  return item;
}

function previousRun(result, interpretation) {
  const { total, opponent_total } = result[interpretation];
  return `Previous run: ${versus(total, opponent_total)} in ${count(result.rounds, "round")}`;
}

function deliveryReport({ rate, seconds, ...scorers }, isPrevious) {
  const speed = count(rate >= 100 ? Math.round(rate) : +rate.toPrecision(3), "round");
  const opening = isPrevious ? "Previous run delivered" : "Delivered";
  const lines = INTERPRETATIONS.map((interpretation) => {
    const { resent, duplicates, p50_ms, p99_ms } = scorers[interpretation];
    const latency = p50_ms === null ? "" : `, latency p50 ${p50_ms.toFixed(1)} ms, p99 ${p99_ms.toFixed(1)} ms`;
    return `The ${interpretation} scorer: ${number(resent)} from the log, ${count(duplicates, "duplicate")}${latency}`;
  });
  return [`${opening} at ${speed}/s over ${number(+seconds.toFixed(2))} s`, ...lines].join("\n");
}

// Shrinks the big totals until they fit. The width of a font's digits can only be measured.
// They grow back only for a new run or a new window size, so that they do not flicker.
function fitTotals({ reset }) {
  const { style } = $("#board");
  if (reset) style.setProperty("--fit", 1);
  const totals = [...document.querySelectorAll(".duel strong")];
  const room = Math.min(...totals.map((total) => total.parentElement.clientWidth / total.getBoundingClientRect().width));
  if (room < 1) style.setProperty("--fit", style.getPropertyValue("--fit") * 0.95 * room);
}

addEventListener("resize", () => fitTotals({ reset: true }));
