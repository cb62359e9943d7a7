// Shows one tournament's totals and last rounds.

import { OPPONENTS, showChart } from "./chart.js";
import { $, cloneTemplate, element, number, setText, setTextOrHide } from "./dom.js";

const HANDS = { rock: "✊", paper: "✋", scissors: "✌️" };
const NOTHING = { total: 0, opponent_total: 0, wins: 0, draws: 0, losses: 0 };
const INTERPRETATIONS = ["move", "outcome"];

for (const name of INTERPRETATIONS) $(`#${name}`).append(cloneTemplate("#side"));

export function showBoard(board) {
  for (const name of INTERPRETATIONS) showSide($(`#${name}`), name, board);
  setTextOrHide($("#delivery"), board.result ? delivery(board.result.delivery) : "");
  fitTotals(`${board.state.run} ${innerWidth} ${innerHeight}`);
  showChart(board);
}

function showSide(side, name, board) {
  const final = board.result?.[name];
  const totals = final ?? board.scores[name] ?? NOTHING;
  const lead = totals.total - totals.opponent_total;
  const plays = board.last.map((row) => ({
    round: row.round,
    shape: row[`${name}_shape`],
    opponent_shape: OPPONENTS[row.opponent],
    outcome: row[`${name}_result`],
    points: row[`${name}_points`],
  }));
  const last = plays[0] ?? board.scores[name]?.last;
  setText($(".player", side), board.player);
  setText($(".total", side), number(totals.total));
  setText($(".opponent-total", side), number(totals.opponent_total));
  setText($(".yours", side), HANDS[last?.shape] ?? "");
  setText($(".theirs", side), HANDS[last?.opponent_shape] ?? "");
  setText($(".shape", side), last?.shape ?? "");
  setText($(".opponent-shape", side), last?.opponent_shape ?? "");
  setText($(".verdict", side), verdict(board.player, lead, final));
  $(".verdict", side).className =
    `verdict ${lead > 0 ? "win" : lead < 0 ? "loss" : "draw"} ${final ? "final" : ""}`;
  const record = Object.entries({ won: totals.wins, drawn: totals.draws, lost: totals.losses });
  setText($(".record", side), record.map(([word, count]) => `${number(count)}\u00a0${word}`).join(" · "));
  $(".recent", side).replaceChildren(...plays.map(tile));
  const before = board.previous?.[name];
  setTextOrHide(
    $(".previous", side),
    before
      ? `Previous run: ${number(before.total)} to ${number(before.opponent_total)} in ${number(board.previous.rounds)} rounds`
      : "",
  );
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

function delivery({ rate, seconds, ...scorers }) {
  const shown = rate >= 100 ? Math.round(rate) : +rate.toPrecision(3);
  const lines = INTERPRETATIONS.map((name) => {
    const { resent, duplicates, p50_ms, p99_ms } = scorers[name];
    const latency = p50_ms === null ? "" : `, latency p50 ${p50_ms.toFixed(1)} ms, p99 ${p99_ms.toFixed(1)} ms`;
    return `The ${name} scorer: ${number(resent)} from the log, ${number(duplicates)} duplicates${latency}`;
  });
  return [`Delivered at ${number(shown)} rounds/s over ${number(+seconds.toFixed(2))} s`, ...lines].join("\n");
}

let fitted = { to: "", scale: 1 };

// Only measuring can tell how wide a font's digits are. They only shrink, so nothing flickers.
function fitTotals(to) {
  const apply = () => $("#board").style.setProperty("--fit", fitted.scale);
  if (fitted.to !== to) fitted = { to, scale: 1 };
  apply();
  const room = [...document.querySelectorAll(".duel strong")].map(
    (total) => total.parentElement.clientWidth / total.getBoundingClientRect().width,
  );
  if (Math.min(...room) < 1) fitted.scale *= 0.95 * Math.min(...room);
  apply();
}
