// Keeps the page connected to the server, and sends it the controls.

import { $, facts, showBoard, write } from "./board.js";

const SILENCE = 6000; // ms; the server repeats itself every two seconds
const RETRY = 1000;

let chosen = new URLSearchParams(location.search).get("name"); // if none, the newest tournament
let view = null;
let serverAway = false;
let refusal = "";
let source, watchdog;

// An EventSource neither notices a silent server nor retries after an error page, so we do both.
function connect() {
  source?.close();
  source = new EventSource(chosen ? `events?name=${encodeURIComponent(chosen)}` : "events");
  source.onmessage = (event) => {
    view = JSON.parse(event.data);
    serverAway = false;
    after(SILENCE, lose);
    show();
  };
  source.onerror = lose;
  after(SILENCE, lose);
}

function lose() {
  source.close();
  serverAway = true;
  after(RETRY, connect);
  show();
}

function after(delay, action) {
  clearTimeout(watchdog);
  watchdog = setTimeout(action, delay);
}

function notice(board) {
  if (serverAway) return "The scoreboard's server is away. Reconnecting…";
  if (view.broker_trouble) return `The broker is away (${view.broker_trouble}). Reconnecting…`;
  if (board?.away.length) return `Waiting for ${board.away.join(" and ")}.`;
  if (board?.state.reason) return `No result: ${board.state.reason}`;
  return refusal;
}

function show() {
  if (!view && !serverAway) return;
  const board = view?.board;
  write($("#notice"), notice(board));
  $("#notice").hidden = !notice(board);
  if (!view) return;
  document.title = view.name ? `${view.name} · rps-live` : "rps-live";
  showChoice();
  write($("#phase"), board?.phase ?? "waiting");
  write($("#facts"), board ? facts(board) : "");
  write($("#command"), `rps produce GUIDE --rate 25${view.name ? ` --name ${view.name}` : ""}`);
  $("#progress").value = board ? board.progress / board.state.rounds : 0;
  $("#idle").hidden = Boolean(board);
  $("#board").hidden = !board;
  if (!board) return;
  $("#controls").hidden = !view.controls || board.over;
  write($("#toggle"), board.phase === "paused" ? "Resume" : "Pause");
  $("#rate input").placeholder = board.state.rate;
  $("#skip-to input").min = board.state.sent + 1;
  showBoard(board);
}

// The options change only when the list does, so that an open menu stays open.
function showChoice() {
  const select = $("#tournaments");
  const names = [...new Set([...view.tournaments, view.name ?? []].flat())];
  if (names.join() !== [...select.options].map((option) => option.value).join()) {
    select.replaceChildren(...names.map((name) => new Option(name)));
  }
  if (select.value !== view.name) select.value = view.name;
  $("#choice").hidden = !names.length;
}

async function send(action, value) {
  try {
    const response = await fetch(`control?name=${view.name}`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ action, value }),
    });
    refusal = response.ok ? "" : `Not done: ${await response.text()}`;
  } catch {
    refusal = "Not done: the server did not answer";
  }
  show();
}

$("#tournaments").onchange = (event) => {
  chosen = event.target.value;
  history.replaceState(null, "", `?name=${chosen}`);
  connect();
};
$("#toggle").onclick = () => send(view.board.phase === "paused" ? "resume" : "pause");
$("#step").onclick = () => send("step");
$("#max").onclick = () => send("rate", "max");
$("#stop").onclick = () => send("stop");
for (const action of ["rate", "skip-to"]) {
  $(`#${action}`).onsubmit = (event) => {
    event.preventDefault();
    send(action, event.target.elements.value.valueAsNumber);
    event.target.reset();
  };
}
new ResizeObserver(show).observe($("#plot"));
connect();
