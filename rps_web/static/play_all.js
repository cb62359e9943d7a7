// Play all: starts every listed guide at full speed, one request after another. The server has no
// queue for this, so it ends when the page is closed.
//
// A request replaces a run only if it names that run. So a name that gets a run after the user was
// asked is refused by the server, and its guide stays listed.

import { $, isShown, keepingFocus, setText, whileBusy } from "./dom.js";
import { count, number } from "./format.js";
import { showReply } from "./reply.js";
import { playListedGuide, request, RequestError } from "./server.js";

const RETRY_MS = 250; // while the server has no room for another run
const NAMED = 10; // names in the question, and refusals in the report
const REFUSALS_OF_ONE_GUIDE = [404, 409, 412]; // after any other error, the next guides would fail too

let current = null; // the PlayAll that is under way

export const isPlayingAll = () => Boolean(current);

class PlayAll {
  constructor() {
    this.total = 0;
    this.started = 0;
    this.refusals = []; // as lines of the report
    this.ownRuns = new Map(); // by name: the run that it has started there
    this.isCancelled = false;
  }

  async run() {
    const listed = await request("listed");
    this.total = listed.length;
    const guides = chooseGuides(listed);
    for (const [index, guide] of guides.entries()) {
      $("#play-all-status progress").value = index / guides.length;
      const progress = `Starting guide ${number(index + 1)} of ${number(guides.length)}. Keep this page open.`;
      try {
        await this.startWhenPossible(guide, progress);
      } catch (error) {
        if (error.hasActed) this.started++;
        if (!REFUSALS_OF_ONE_GUIDE.includes(error.status)) throw error;
        this.refusals.push(`${guide.name}: ${error.status === 412 ? "its name has got another run meanwhile" : error.message}`);
      }
      if (this.isCancelled) return;
    }
  }

  // Tries again while the server is full, or while the name's previous guide is still playing.
  async startWhenPossible(guide, progress) {
    const ownRun = this.ownRuns.get(guide.name);
    setText($("#play-all-progress"), progress);
    while (!this.isCancelled) {
      try {
        const { run } = await playListedGuide(guide, ownRun ?? guide.holds, { rate: "max", background: true });
        this.ownRuns.set(guide.name, run);
        this.started++;
        return;
      } catch (error) {
        const mustWait = error.status === 429 || (error.status === 409 && ownRun);
        if (!mustWait) throw error;
        setText($("#play-all-progress"), `${progress} Waiting for a run to end.`);
      }
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }

  // `ending` is the line that says why it ended early, or "".
  report(ending) {
    const summary = `Play all started ${number(this.started)} of ${count(this.total, "guide")}.`;
    return [this.total ? summary : "", ending, ...abridged(this.refusals)].filter(Boolean).join("\n");
  }
}

// Returns the guides to play, in order. It asks one question if any would replace a run: one that
// the name has got since, or that of the name's older listed guide.
function chooseGuides(listed) {
  const byName = new Map();
  for (const guide of listed) byName.set(guide.name, [...(byName.get(guide.name) ?? []), guide]);
  const groups = [...byName.values()]; // each is oldest first
  const held = groups.filter(([guide]) => guide.holds);
  const shared = groups.filter((group) => group.length > 1);
  const mayReplace = (held.length || shared.length) && confirm(question(held, shared));
  if (!mayReplace) return groups.map((group) => group.at(-1)).filter((guide) => !guide.holds);
  // A name's later guides go last, so that its first has probably finished when their turn comes.
  return [...groups.map(([first]) => first), ...groups.flatMap((group) => group.slice(1))];
}

function question(held, shared) {
  const names = (groups) => abridged(groups.map(([guide]) => guide.name)).join(", ");
  const paragraphs = [
    "Let Play all replace runs?",
    held.length && `These names have got another run since: ${names(held)}. OK replaces those runs and their results.`,
    shared.length &&
      `These names have several listed guides: ${names(shared)}. OK plays them oldest first, and keeps only the last.`,
    "Cancel replaces nothing: it plays the newest guide of each name that has no run, and leaves the rest listed.",
  ];
  return paragraphs.filter(Boolean).join("\n\n");
}

const abridged = (items) => (items.length > NAMED ? [...items.slice(0, NAMED), `and ${number(items.length - NAMED)} more`] : items);

async function playAll() {
  const job = (current = new PlayAll());
  setText($("#play-all-report"), "");
  setText($("#play-all-progress"), "Fetching the list…");
  $("#play-all-status progress").value = 0;
  $("#play-all-status").hidden = false;
  let ending = "";
  try {
    await job.run();
    if (job.isCancelled) ending = "The rest were cancelled.";
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    ending = `It stopped early. ${job.total ? `${error.outcome}: ` : ""}${error.message}`;
  } finally {
    current = null;
    keepingFocus(() => ($("#play-all-status").hidden = true));
  }
  // The report stays above the guides that are left. If none is in sight, it needs another place.
  const report = job.report(ending);
  const isComplete = job.started === job.total && !ending;
  if (!isComplete) setText($("#play-all-report"), report);
  if (isComplete || !isShown($("#listed li"))) showReply(report, isComplete ? "done" : "failed");
}

function cancel() {
  if (current) current.isCancelled = true;
}

$("#play-all").onclick = ({ target }) => whileBusy(target, playAll);
$("#cancel-play-all").onclick = cancel;
addEventListener("pagehide", cancel); // otherwise a browser that keeps the page for Back would go on later
