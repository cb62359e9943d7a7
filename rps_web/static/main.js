// The scoreboard's entry point. It polls `/view` for whatever the address names, and hands each
// answer to the modules that draw it: one tournament's board, or the standings and the upload form.

import { currentAddress, currentPlace, navigate, setRaceInAddress } from "./address.js";
import { runsThatBegan } from "./beginnings.js";
import { showBoard } from "./board.js";
import { showControls } from "./controls.js";
import { saveCsv } from "./csv_links.js";
import { $, keepingFocus, setText } from "./dom.js";
import { follow, followed, resetFollowing, showFollowing, stopFollowing } from "./following.js";
import { asLines } from "./format.js";
import { isOver } from "./game.js";
import { showListedGuides } from "./listed.js";
import { revealNextStep, revealWhenShown } from "./next_step.js";
import { adoptRace, forgetRace, raceList, watchRuns } from "./race.js";
import { NO_UPLOADS, showReplay } from "./replay.js";
import { hideReply } from "./reply.js";
import { request, RequestError } from "./server.js";
import { showStandings } from "./standings.js";
import { expireOutageErrors, focusUploadForm, showUploadForm } from "./upload.js";

const SERVER_AWAY = "The scoreboard's server is away. Reconnecting…";
const POLL_MS = { board: 100, race: 200, idle: 400, retry: 1000 };
const EMPTY_VIEW = { tournaments: [], live: [], listed: [], notice: "", known: false, board: null, standings: null };

let view = EMPTY_VIEW;
let visit = 0; // rises with each address, so that a late answer for the previous one is dropped
let formRequested = false;

// Polls for the current address, until the user goes to another.
async function poll() {
  const thisVisit = ++visit;
  hideReply();
  revealWhenShown(null);
  resetFollowing();
  if (view.refusal) forgetRace(); // its list may have been the cause
  if (currentAddress().race) adoptRace(currentAddress().race);
  show({ ...view, name: currentAddress().name, known: false, board: null, standings: null, listed: [], race: null, refusal: null });
  while (thisVisit === visit) {
    const query = viewQuery();
    const fresh = await request(`view?${query}`).then(markResuming).catch(viewAfterError);
    if (thisVisit !== visit || query !== viewQuery()) continue;
    if (!fresh.failed) noticeRuns(fresh);
    if (query !== viewQuery()) continue; // `/` has moved, or the race has other members
    if (!fresh.failed) updateAddress(fresh);
    show(fresh);
    await new Promise((resolve) => setTimeout(resolve, pollInterval()));
  }
}

// What to ask the server for: what the address names or, at `/`, what is being followed.
function viewQuery() {
  const address = currentAddress();
  const { standings, name, lastResult } = (address.isFollowing && followed()) || address;
  if (standings) return `${new URLSearchParams({ standings: "", race: raceList() })}`;
  return `${new URLSearchParams({ ...(name && { name }), ...(lastResult && { result: "last" }) })}`;
}

// The race is kept up to date on a board too, for when the user returns to the standings.
function noticeRuns(fresh) {
  const begun = runsThatBegan(fresh);
  watchRuns(fresh.playing, begun);
  if (currentAddress().isFollowing) follow(fresh, begun);
}

function updateAddress(fresh) {
  const isSameRun = currentAddress().lastResult && fresh.board?.state && fresh.board.result;
  if (isSameRun) history.replaceState(null, "", `?name=${fresh.name}`); // so that Play again leads to the next
  setRaceInAddress(fresh.race?.members.length ? raceList() : "");
}

function startPolling() {
  poll().catch((error) => {
    setText($("#notice"), `The scoreboard's script has failed, and nothing here is updated. Reload the page. (${error})`);
    throw error;
  });
}

function pollInterval() {
  if (view.failed) return POLL_MS.retry;
  if (view.board?.live) return POLL_MS.board;
  return view.standings && view.live.length ? POLL_MS.race : POLL_MS.idle;
}

// Gives the phase "resuming" to each run that the server is taking up again after a restart.
function markResuming(fresh) {
  for (const run of fresh.standings ? [...fresh.standings, ...fresh.race.members] : [fresh.board]) {
    if (fresh.resuming.includes(run?.name) && !isOver(run.phase)) run.phase = "resuming";
  }
  return fresh;
}

// Returns the view to show when a poll fails. If the server refused the address, it says why. Otherwise it
// is the last view, in which a run that was over is still over, and the phase of any other is unknown.
function viewAfterError(error) {
  if (!(error instanceof RequestError)) throw error;
  if ([400, 404].includes(error.status)) return { ...EMPTY_VIEW, failed: true, refusal: error.message };
  const outdated = (run) => ({ ...run, phase: isOver(run.phase) ? run.phase : "unknown" });
  return {
    ...view,
    failed: true,
    notice: error.status ? `The scoreboard cannot be updated: ${error.message}` : SERVER_AWAY,
    known: false,
    live: [],
    board: view.board && { ...outdated(view.board), facts: view.board.facts.slice(0, 1) },
    standings: view.standings?.map(outdated),
    race: view.race && { ...view.race, members: view.race.members.map((run) => (run.absence ? run : outdated(run))) },
  };
}

function show(fresh) {
  const hasRecovered = view.notice && !fresh.notice;
  if (hasRecovered) expireOutageErrors();
  view = fresh;
  const name = currentAddress().name ?? view.name;
  keepingFocus(() => {
    showHeader(name);
    setText($("#notice"), asLines(view.notice, view.storage_failing && view.storage_notice));
    $("#run-status").hidden = $("#board").hidden = !view.board;
    $("#lobby").hidden = Boolean(view.board);
    showReplay(view);
    if (view.board) {
      showControls(view);
      showBoard(view.board);
    } else {
      showLobby(name);
    }
  });
  revealNextStep();
  // The form is below the standings, so it can be scrolled to only once their rows are drawn.
  if (formRequested && view.standings) {
    formRequested = false;
    focusUploadForm();
  }
}

function showHeader(name) {
  document.title = `${name ?? "Standings"} · rps-live`;
  $("#to-standings").hidden = currentAddress().standings && !view.refusal;
  showFollowing();
  $("#to-upload").hidden = !view.controls || !view.uploads;
  $("#menu").hidden = !name || Boolean(view.refusal);
  if (name) showMenu(name);
}

// The options are replaced only when the names change, so that an open menu stays open.
function showMenu(name) {
  const select = $("#tournaments");
  const names = [...new Set([...view.tournaments, name])];
  if (names.join() !== [...select.options].map((option) => option.value).join()) {
    select.replaceChildren(...names.map((each) => new Option(each, each)));
  }
  for (const option of select.options) {
    setText(option, view.live.includes(option.value) ? `${option.value} ● live` : option.value);
  }
  if (select.value !== name) select.value = name;
}

function showLobby(name) {
  const absence = name ? `There is no tournament named “${name}”` : "Waiting for a tournament";
  $("#empty").hidden = !view.refusal && (!view.known || Boolean(view.standings?.length || view.listed.length));
  setText($("#empty h2"), view.refusal ? "This address cannot be shown" : absence);
  setText($("#empty p"), view.refusal ?? "It appears here as soon as it starts. To start one from a terminal:");
  setText($("#empty code"), view.refusal ? "" : `rps produce GUIDE --rate 25${name ? ` --name ${name}` : ""}`);
  const whyNoForm = view.controls_notice || (view.uploads === false && NO_UPLOADS);
  setText($("#server-notes"), asLines(!view.storage_failing && view.storage_notice, whyNoForm, view.limit_notice));
  showListedGuides(view, name);
  showStandings(view);
  showUploadForm(view, name);
}

$("#tournaments").onchange = (event) => navigate(`?name=${event.target.value}`);
addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="?"], a[download]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.download) return saveCsv(link);
  formRequested = link.hash === "#upload";
  if (link.search !== currentPlace() || view.refusal) navigate(link.search);
});
for (const type of ["click", "focusin", "input", "drop"]) {
  const isChoice = (target) => type === "drop" || target.closest("button, input, select, textarea, #plot");
  addEventListener(type, ({ target }) => isChoice(target) && stopFollowing(view), { capture: true });
}
formRequested = location.hash === "#upload";
addEventListener("popstate", startPolling);
startPolling();
