// Shows what the address names, and keeps it current. Only the visitor ever changes the address.

import { showBoard } from "./board.js";
import { isFormInUse, showUploadForm } from "./upload.js";
import { showControls } from "./controls.js";
import { $, setText, setTextOrHide } from "./dom.js";
import { request } from "./server.js";
import { showStandings } from "./standings.js";

const AWAY = "The scoreboard's server is away. Reconnecting…";
const [LIVE_POLL, IDLE_POLL, RETRY] = [100, 400, 1000]; // ms between views

let view = null;
let visit = 0; // rises with each address, so that a late answer for the last one is dropped

async function follow() {
  const mine = ++visit;
  if (view) show((view = { ...view, board: null, known: false, standings: null }));
  while (mine === visit) {
    const fresh = await request(`view${location.search}`).catch(() => null);
    if (mine !== visit) return;
    if (fresh?.name && !location.search) {
      // A bare address is the newest tournament, once. From then on it is that one.
      history.replaceState(null, "", isFormInUse() ? "?standings" : `?name=${fresh.name}`);
      continue;
    }
    view = fresh ?? withoutServer(view);
    show(view);
    await new Promise((wake) => setTimeout(wake, fresh ? (view.board?.live ? LIVE_POLL : IDLE_POLL) : RETRY));
  }
}

// What was final stays true. Of the rest, nothing is known.
function withoutServer(last) {
  const unconfirmed = (each) => ({
    ...each,
    live: false,
    phase: ["finished", "stopped", "failed"].includes(each.phase) ? each.phase : "unknown",
  });
  return {
    tournaments: [],
    ...last,
    notice: AWAY,
    known: false,
    board: last?.board && { ...unconfirmed(last.board), facts: last.board.facts.slice(0, 1) },
    standings: last?.standings?.map(unconfirmed),
  };
}

function show(view) {
  const { board, standings } = view;
  const name = new URLSearchParams(location.search).get("name");
  if ($("#notice").textContent && !view.notice) $("#reply").hidden = true; // that trouble is over
  setTextOrHide($("#notice"), view.notice);
  document.title = `${name ?? "Standings"} · rps-live`;
  showMenu(view.tournaments, name);
  $("#links").hidden = !name;
  $("#to-upload").hidden = !view.controls;
  $("#run-status").hidden = $("#board").hidden = !board;
  $("#lobby").hidden = Boolean(board);
  if (board) {
    setText($("#phase"), board.phase);
    $("#phase").className = `badge ${board.phase}`;
    setText($("#facts"), board.facts.join(" · "));
    $("#progress").value = board.scored / board.rounds;
    showControls(board, view.controls);
    showBoard(board);
    return;
  }
  $("#idle").hidden = !view.known || Boolean(standings?.length);
  setText($("#idle-title"), name ? `There is no tournament named “${name}”` : "Waiting for a tournament");
  setText($("#command"), `rps produce GUIDE --rate 25${name ? ` --name ${name}` : ""}`);
  showStandings(standings ?? []);
  showUploadForm(view, name, go);
}

// The options change only when the list does, so that an open menu stays open.
function showMenu(tournaments, name) {
  const select = $("#tournaments");
  const names = [...new Set([...tournaments, name])];
  if (names.join() !== [...select.options].map((option) => option.value).join()) {
    select.replaceChildren(...names.map((each) => new Option(each)));
  }
  if (select.value !== name) select.value = name;
  $("#menu").hidden = !name;
}

function go(address) {
  history.pushState(null, "", address);
  scrollTo(0, 0);
  follow();
}

$("#tournaments").onchange = (event) => go(`?name=${event.target.value}`);
addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="?"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.search);
  if (link.hash) $("#upload textarea").focus();
});
addEventListener("popstate", follow);
follow();
