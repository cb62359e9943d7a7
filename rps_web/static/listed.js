// Draws the listed guides: those that the server has kept, and whose runs the broker does not have.
// Each has Play and Remove. The standings show those of every name, and a name's address its own.

import { $, cloneTemplate, setDisabled, setText, whileBusy } from "./dom.js";
import { count, number } from "./format.js";
import { rateInWords } from "./pace.js";
import { isPlayingAll } from "./play_all.js";
import { withReply } from "./reply.js";
import { deleteListedGuide, playListedGuide } from "./server.js";

const dateFormat = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "short", hourCycle: "h23" });
const list = $("#listed ul");

// `name` is the tournament in the address, or null on the standings.
export function showListedGuides(view, name) {
  const { listed, listed_total: total } = view;
  const mayChange = Boolean(view.controls && view.uploads);
  $("#listed").hidden = !listed.length && !(isPlayingAll() && view.standings);
  if (total === 0) setText($("#play-all-report"), ""); // it was about guides that are gone
  const title = name
    ? `The broker has no run of “${name}”, but its guide is kept`
    : `The broker has no run of ${count(total ?? 0, "kept guide")}`;
  setText($("#listed-title"), title);
  $("#play-all").hidden = !mayChange || Boolean(name);
  $("#to-listed").hidden = !name;
  showRows(listed, mayChange);
  const isCut = !name && total > listed.length;
  setText($("#listed-omitted"), isCut ? `Showing the first ${number(listed.length)} of ${number(total)}, by name.` : "");
}

// A row stays in the document for as long as its guide is listed, so that a click on it is not lost.
function showRows(guides, mayChange) {
  const runs = new Set(guides.map((guide) => guide.run));
  for (const row of [...list.children]) if (!runs.has(row.dataset.run)) row.remove();
  for (const [index, guide] of guides.entries()) {
    const next = list.children[index] ?? null;
    const row = next?.dataset.run === guide.run ? next : list.insertBefore(newRow(guide), next);
    $(".holds", row).hidden = !guide.holds;
    $(".play", row).onclick = ({ target }) => play(target, guide);
    for (const button of row.querySelectorAll("button")) {
      button.hidden = !mayChange;
      setDisabled(button, isPlayingAll());
    }
  }
  while (list.children.length > guides.length) list.lastChild.remove();
}

function newRow(guide) {
  const { name, run, rounds, rate, uploaded_at } = guide;
  const row = cloneTemplate("#listed-guide").firstElementChild;
  row.dataset.run = run;
  setText($("b", row), name);
  const facts = [`${count(rounds, "round")} at ${rateInWords(rate)}`, uploaded_at && dateFormat.format(1000 * uploaded_at)];
  setText($(".facts", row), facts.filter(Boolean).join(" · "));
  $(".holds", row).href = `?name=${name}`;
  $(".play", row).setAttribute("aria-label", `Play ${name}`);
  $(".remove", row).setAttribute("aria-label", `Remove ${name}`);
  $(".remove", row).onclick = ({ target }) => remove(target, guide);
  return row;
}

// Plays it at the speed that it was uploaded with.
function play(button, guide) {
  const { name, holds } = guide;
  const question = `Replace “${name}”? It has got another run since. That run and its result give way to this guide.`;
  if (holds && !confirm(question)) return;
  const start = () => playListedGuide(guide, holds).then(() => `Started “${name}”`);
  whileBusy(button, () => withReply(`Play “${name}”`, `Starting “${name}”…`, start));
}

function remove(button, guide) {
  const { name, rounds } = guide;
  if (!confirm(`Remove the listed guide of “${name}” (${count(rounds, "round")})? It is deleted for good.`)) return;
  const job = () => deleteListedGuide(guide).then(() => `Removed the listed guide of “${name}”`);
  whileBusy(button, () => withReply(`Remove “${name}”`, `Removing “${name}”…`, job));
}
