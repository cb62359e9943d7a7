// The form that plays guides: pasted, from files, or generated. A guide that fails stays in the form
// with its error. Each guide is a "source" with a name, a place for that error, and a way to read it.

import { currentAddress, currentPlace, navigate } from "./address.js";
import { $, setDisabled, setText } from "./dom.js";
import { FileRow, fileRows } from "./file_rows.js";
import { revealWhenShown } from "./next_step.js";
import { paceFields, paceIn } from "./pace.js";
import { beginPress } from "./race.js";
import { askToReplace } from "./replacing.js";
import { showReply } from "./reply.js";
import { startRun } from "./server.js";

const [DEFAULT_RATE, GENERATED_ROUNDS] = [25, 2500];
const form = $("#upload");
const { text: textField, title: nameField, files: filePicker } = form.elements;
let takenNames = [];
let liveNames = [];
let addressName = null; // the name in the address, or the only one that the server shows

$(".pace", form).append(paceFields(DEFAULT_RATE));

const hasPaste = () => Boolean(textField.value.trim());
const pasteName = () => nameField.value || nameField.placeholder;

export function showUploadForm(view, name) {
  takenNames = [...view.tournaments, ...view.listed.map((guide) => guide.name)];
  liveNames = view.live;
  addressName = view.only ?? name;
  form.hidden = !view.controls || !view.uploads || Boolean(name && !view.known);
  showNames();
}

export function focusUploadForm() {
  textField.focus({ preventScroll: true });
  form.scrollIntoView();
}

// Called when the server or the broker is back.
export function expireOutageErrors() {
  for (const error of form.querySelectorAll(".fault.outage")) {
    setText(error, "The connection is back. If this guide has not started, try again.");
  }
}

// Adds a row for each file. A name that was typed moves to the first, unless it belongs to a pasted guide.
function addFiles(files) {
  for (const file of files) {
    new FileRow(file, hasPaste() ? "" : nameField.value);
    if (!hasPaste()) nameField.value = "";
  }
  if (!hasPaste()) setText($("#fault"), "");
  showNames();
}

// Gives each file a name that no other guide in the form has, and warns of names that are taken.
function showNames() {
  const isSingleFile = fileRows.length === 1 && !hasPaste();
  const fixed = fileRows.filter((row) => row.isNameFixed).map((row) => row.name);
  nameField.placeholder = addressName ?? unusedName("guide", [...takenNames, ...fixed]);
  const used = hasPaste() ? [pasteName()] : [];
  for (const row of fileRows) {
    if (!row.isNameFixed) {
      const stem = row.file.name.replace(/\.[^.]*$/, "");
      const name = (isSingleFile && addressName) || unusedName(stem, [...used, ...fixed]);
      if (row.name !== name) row.input.value = name;
    }
    setText(row.hint, used.includes(row.name) ? "Another guide in this form has this name." : takenHint(row.name));
    if (row.name) used.push(row.name);
  }
  // Each file has a name field of its own.
  $("#name").hidden = fileRows.length > 0 && !hasPaste() && !nameField.value && document.activeElement !== nameField;
  setText($("#name-hint"), takenHint(nameField.value));
}

function takenHint(name) {
  if (liveNames.includes(name)) return "A tournament with this name is playing.";
  return takenNames.includes(name) ? "This name is taken. You will be asked before it is replaced." : "";
}

// Returns a name made from the text: without accents or other characters that a name cannot have, and
// numbered if it is among `names`. It returns "" if that would drop a letter, as in "Łukasz".
function unusedName(text, names) {
  const plain = text.normalize("NFKD").replace(/\p{M}/gu, "");
  if (/(?!\w)[\p{L}\p{N}]/u.test(plain)) return "";
  const stem = plain.replace(/[^\w-]+/g, "-").replace(/^-+|-+$/g, "").slice(0, 60) || "guide"; // with room for a number
  let name = stem;
  for (let number = 2; names.includes(name); number++) name = `${stem}-${number}`;
  return name;
}

const namedByField = { input: nameField, error: $("#fault"), isWanted: true };

function pastedSource() {
  const text = textField.value;
  const remove = () => textField.value === text && (textField.value = ""); // newer typing is kept
  return { ...namedByField, name: pasteName(), read: () => new TextEncoder().encode(text), remove };
}

const randomRound = () => `${["ABC", "XYZ"].map((letters) => letters[Math.floor(3 * Math.random())]).join(" ")}\n`;
const generate = () => Array.from({ length: GENERATED_ROUNDS }, randomRound).join("");
const generatedSource = () => ({ ...namedByField, name: nameField.value || addressName || unusedName("random", takenNames), read: generate });
const sourcesInForm = () => [...(hasPaste() || !fileRows.length ? [pastedSource()] : []), ...fileRows];

// Starts the guides one after another. Each row is read when its turn comes, so until then it can
// be renamed or removed.
async function playSources(sources) {
  for (const button of $("#start").children) setDisabled(button, true);
  const [place, pace] = [currentPlace(), paceIn(form)];
  const started = [];
  const enterRace = beginPress(pace);
  for (const source of sources) {
    if (!source.isWanted) continue;
    const { name } = source;
    setText(source.error, "");
    source.setSending?.(true);
    try {
      if (started.some((each) => each.name === name)) throw new Error("another guide in this form has just started under this name");
      started.push({ name, ...(await play(source, name, pace).catch(answerIfNotSaved)) });
      if (nameField.value === name) nameField.value = "";
      source.remove?.();
    } catch (error) {
      setText(source.error, `${error.isUnconfirmed ? "Not confirmed: " : ""}${error.message}`);
      source.error.classList.toggle("outage", [null, 503].includes(error.status));
      source.error.classList.toggle("bad-guide", [400, 413].includes(error.status));
    }
    source.setSending?.(false);
  }
  for (const button of $("#start").children) setDisabled(button, false);
  enterRace(started.filter(({ run }) => run).map(({ name, run }) => ({ name, run })));
  if (started.length && currentPlace() === place) showStarted(started[0].name, sources.length, pace);
  const notes = started.flatMap((each) => each.notes);
  if (notes.length) showReply(notes.join("\n"), started.every(({ run }) => run) ? "done" : "failed");
}

// A run that has begun but is not saved counts as started. The server's error does not give its id.
function answerIfNotSaved(error) {
  if (!error.hasActed) throw error;
  return { run: null, notes: [`${error.outcome}: ${error.message}`] };
}

// A single guide opens its board, unless it was added paused to the standings, where Resume all is.
function showStarted(name, guides, { paused }) {
  const isForRace = guides > 1 || (paused && currentAddress().standings);
  const next = isForRace ? "?standings" : `?name=${name}`;
  if (next !== currentPlace()) navigate(next);
  const hasErrors = form.querySelector(".fault:not(:empty)"); // then the form must stay in view
  if (paused && !hasErrors) revealWhenShown(isForRace ? "#resume-all.main" : "#resume.main");
}

// Uploads one guide, and asks before it replaces anything.
// The server decides whether a name is taken, since the list on the screen may be old or partial.
async function play(source, name, pace) {
  if (!/^[\w-]{1,64}$/.test(name)) {
    const suggestion = name && unusedName(name, [...takenNames, ...fileRows.map((row) => row.name)]);
    source.input.value = suggestion || name;
    const advice = suggestion ? `To use “${suggestion}”, try again.` : "Type one, and try again.";
    throw new Error(`a name has only letters from A to Z, digits, - and _. ${advice}`);
  }
  const body = await source.read();
  const start = (query) => startRun(`api/tournaments/${name}`, query, body);
  try {
    return await start(pace);
  } catch (error) {
    if (error.status !== 412) throw error;
  }
  return start({ ...pace, ...(await askToReplace(name)) });
}

form.onsubmit = (event) => {
  event.preventDefault();
  for (const row of fileRows) row.isNameFixed = true;
  playSources(sourcesInForm());
};
$("#generate").onclick = () => playSources([generatedSource()]);
// With several guides, Enter in one's name goes on to the next name, and from the last to Play.
form.onkeydown = (event) => {
  const fields = sourcesInForm().map((source) => source.input);
  if (event.key !== "Enter" || fields.length < 2 || !fields.includes(event.target)) return;
  event.preventDefault();
  (fields[fields.indexOf(event.target) + 1] ?? $("#play")).focus();
};

form.oninput = ({ target }) => {
  if (target === textField || target === nameField) setText($("#fault"), "");
  showNames();
};
$("#choose").onclick = () => filePicker.click();
filePicker.onchange = () => {
  addFiles(filePicker.files);
  filePicker.value = ""; // otherwise choosing the same file again is no change
};
addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  addFiles(event.dataTransfer.files);
  if ($("#lobby").hidden) $("#to-upload").click();
});
