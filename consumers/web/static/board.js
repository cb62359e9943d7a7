// Shows one tournament. Whatever came from the broker is set as text, never as markup.

import { drawChart } from "./chart.js";

const HANDS = { rock: "✊", paper: "✋", scissors: "✌️" };
const NOTHING = { total: 0, opponent_total: 0, wins: 0, draws: 0, losses: 0 };
const INTERPRETATIONS = ["move", "outcome"];

export const $ = (selector, within = document) => within.querySelector(selector);
const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 3 });
const milliseconds = (value) => (value === null ? "–" : `${value.toFixed(1)} ms`);

for (const name of INTERPRETATIONS) $(`#${name}`).append($("#side").content.cloneNode(true));

// Leaves unchanged text alone, so that screen readers do not repeat it.
export function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

export function facts({ state, progress, over, seconds_left }) {
  const parts = [`Round ${number(progress)} of ${number(state.rounds)}`];
  if (!over) parts.push(state.rate === "max" ? "full speed" : `${number(state.rate)} rounds/s`);
  if (seconds_left !== null) {
    const seconds = Math.ceil(seconds_left);
    parts.push(`${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")} left`);
  }
  return parts.join(" · ");
}

export function showBoard(board) {
  for (const name of INTERPRETATIONS) {
    showSide($(`#${name}`), board.recent[name], board.result?.[name]);
  }
  $("#board").classList.toggle("long", board.state.rounds > 15_000);
  $("#delivery").hidden = !board.result;
  if (board.result) showDelivery(board.result.delivery);
  drawChart($("#chart"), board.leads, board.state.rounds);
}

function showSide(side, scores, final) {
  const totals = final ?? scores.at(-1) ?? NOTHING;
  const last = scores.at(-1)?.last;
  const lead = totals.total - totals.opponent_total;
  write($(".total", side), number(totals.total));
  write($(".opponent-total", side), number(totals.opponent_total));
  write($(".yours", side), HANDS[last?.shape] ?? "");
  write($(".theirs", side), HANDS[last?.opponent_shape] ?? "");
  write($(".shape", side), last?.shape ?? "");
  write($(".opponent-shape", side), last?.opponent_shape ?? "");
  write($(".verdict", side), verdict(lead, final));
  $(".verdict", side).className =
    `verdict ${lead > 0 ? "win" : lead < 0 ? "loss" : "draw"} ${final ? "final" : ""}`;
  const record = Object.entries({ won: totals.wins, drawn: totals.draws, lost: totals.losses });
  write($(".record", side), record.map(([word, count]) => `${number(count)}\u00a0${word}`).join(" · "));
  $(".recent", side).replaceChildren(...scores.filter((each) => each.last).reverse().map(tile));
}

function verdict(lead, final) {
  const margin = number(Math.abs(lead));
  if (lead > 0) return `You ${final ? "win" : "lead"} by ${margin}`;
  if (lead < 0) return `Opponent ${final ? "wins" : "leads"} by ${margin}`;
  return final ? "A draw" : "Level";
}

function tile({ round, last }) {
  const hands = element("span", `${HANDS[last.shape]} ${HANDS[last.opponent_shape]}`);
  hands.title = `${last.shape} against ${last.opponent_shape}`;
  hands.setAttribute("role", "img");
  const item = element("li", number(round), hands, element("b", `${last.outcome} +${last.points}`));
  item.className = last.outcome;
  return item;
}

function showDelivery(delivery) {
  const rate = delivery.rate >= 100 ? Math.round(delivery.rate) : +delivery.rate.toPrecision(3);
  write($("#achieved"), `${number(rate)} rounds/s over ${delivery.seconds.toFixed(1)} s`);
  const rows = INTERPRETATIONS.map((name) => {
    const { resent, duplicates, p50_ms, p99_ms } = delivery[name];
    const cells = [name, number(resent), number(duplicates), milliseconds(p50_ms), milliseconds(p99_ms)];
    return element("tr", ...cells.map((cell) => element("td", cell)));
  });
  $("#receptions").replaceChildren(...rows);
}
