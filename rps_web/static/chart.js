// The chart on the page: keeps it drawn, shows the round that is pointed at, and saves it.

import { $, element, number, setText } from "./dom.js";
import { colour, plot, svgElement } from "./plot.js";
import { request } from "./server.js";

export const OPPONENTS = { A: "rock", B: "paper", C: "scissors" };
const LOG = { reading: "reading the log…", missing: "the broker lacks the log of this run", level: "" };

const area = $("#plot");
let board, box, drawn;
let wanted = null; // the round that is pointed at
let asking = false;

const lastRound = () => board.leads.move.at(-1)[0];

export function showChart(fresh) {
  if (fresh.state.run !== board?.state.run) point(null);
  board = fresh;
  const { width, height } = area.getBoundingClientRect();
  const key = [board.name, board.state.run, lastRound(), board.log, width, height, colour("ink")].join();
  if (key === drawn) return;
  drawn = key;
  const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
  box = { left: 3.2 * rem, right: width - rem, top: 0.8 * rem, bottom: height - 1.5 * rem };
  $("#chart").replaceChildren(...plot(board, box, rem));
  const ends = Object.entries(board.leads).map(([name, points]) => `${name} ${points.at(-1)[1]}`);
  $("#chart").setAttribute("aria-label", `The lead after round ${lastRound()}: ${ends.join(", ")}`);
  area.setAttribute("aria-valuemax", lastRound());
  setText($("#log"), LOG[board.log]);
  $("#csv").href = `api/tournaments/${board.name}/rounds.csv`;
  $("#downloads").hidden = board.log === "missing";
}

// One request at a time, always for the latest wish.
async function point(round) {
  wanted = round === null ? null : Math.min(Math.max(1, Math.round(round)), lastRound());
  if (!wanted) $("#probe").hidden = $("#needle").hidden = true;
  if (!wanted || asking) return;
  asking = true;
  const asked = wanted;
  const row = await request(`round/${board.name}/${asked}`).catch(() => null);
  asking = false;
  if (wanted && row?.run === board.state.run) showRow(row);
  if (wanted !== asked) point(wanted);
}

function showRow(row) {
  const x = box.left + ((box.right - box.left) * row.round) / board.rounds;
  $("#needle").style.left = `${x}px`;
  $("#probe").classList.toggle("left", x > (box.left + box.right) / 2);
  setText($("#probe b"), `Round ${number(row.round)}: the opponent plays ${OPPONENTS[row.opponent]}`);
  for (const name of ["move", "outcome"]) {
    const of = (field) => row[`${name}_${field}`];
    const totals = `${number(of("total"))} to ${number(of("opponent_total"))}`;
    setText($(`#probe .${name}`), `${name}: ${of("shape")}, ${of("result")} +${of("points")}, ${totals}`);
  }
  $("#probe").hidden = $("#needle").hidden = false;
  area.setAttribute("aria-valuenow", row.round);
  area.setAttribute("aria-valuetext", $("#probe").innerText);
}

area.onpointermove = area.onpointerdown = (event) => {
  const x = event.clientX - area.getBoundingClientRect().left;
  point((board.rounds * (x - box.left)) / (box.right - box.left));
};
area.onpointerleave = (event) => event.pointerType === "mouse" && point(null);
area.onfocus = () => point(wanted ?? Infinity);
area.onblur = () => point(null);
area.onkeydown = (event) => {
  const [at, leap] = [wanted ?? lastRound(), Math.ceil(board.rounds / 20)];
  const moves = { ArrowLeft: at - 1, ArrowRight: at + 1, PageDown: at - leap, PageUp: at + leap };
  const target = { ...moves, Home: 1, End: Infinity, Escape: null }[event.key];
  if (target === undefined) return;
  event.preventDefault();
  point(target);
};

$("#image").onclick = async (event) => {
  event.preventDefault();
  const [width, height, rem] = [1600, 800, 24];
  const text = (x, fill, words) => svgElement("text", { x, y: 48, fill: colour(fill), "font-size": rem }, words);
  const svg = svgElement("svg", { width, height, "font-family": "sans-serif" });
  svg.append(
    svgElement("rect", { width, height, fill: colour("card") }),
    text(rem, "ink", `${board.name}: lead over the opponent`),
    text(width - 380, "move", "as a move"),
    text(width - 220, "outcome", "as an outcome"),
    ...plot(board, { left: 4 * rem, right: width - 2 * rem, top: 90, bottom: height - 60 }, rem),
  );
  const picture = new Image();
  picture.src = `data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(svg))}`;
  await picture.decode();
  const canvas = Object.assign(element("canvas"), { width, height });
  canvas.getContext("2d").drawImage(picture, 0, 0);
  Object.assign(element("a"), { href: canvas.toDataURL(), download: `${board.name}.png` }).click();
};
