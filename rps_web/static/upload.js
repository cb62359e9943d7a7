// The form that plays guides: pasted, from files, or generated. What fails stays, with its cause.

import { $, cloneTemplate, reply, setText, setTextOrHide } from "./dom.js";
import { play } from "./server.js";

const LIMIT = 8 * 2 ** 20; // the server's; asking it first would mean sending the whole file
const form = $("#upload");
const { text, title, files, rate, paused } = form.elements;
const chosen = new Map(); // each file, by its row
let taken = [];
let suggested, go;

export const isFormInUse = () => Boolean(text.value || chosen.size || form.contains(document.activeElement));

export function showUploadForm(view, name, navigate) {
  [taken, suggested, go] = [view.tournaments, view.only ?? name, navigate];
  form.hidden = !view.controls || Boolean(name && !view.known);
  title.placeholder = suggested ?? unused("guide", taken);
  for (const row of chosen.keys()) {
    const displaces = taken.includes($("input", row).value);
    setText($(".hint", row), displaces ? "This takes the place of the last run under that name." : "");
  }
}

function unused(name, names) {
  let count = 1;
  let candidate = name;
  while (names.includes(candidate)) candidate = `${name}-${++count}`;
  return candidate;
}

function add(list) {
  for (const file of list) {
    const row = cloneTemplate("#file").firstElementChild;
    const letters = file.name.replace(/\.[^.]*$/, "").normalize("NFKD").replace(/\p{M}/gu, "");
    const name = letters.replace(/[^\w-]+/g, "-").replace(/^-+|-+$/g, "").slice(0, 60) || "guide";
    setText($("span", row), file.name);
    $("input", row).value = suggested ?? unused(name, [...chosen.keys()].map((each) => $("input", each).value));
    $("button", row).onclick = () => remove(row);
    chosen.set(row, file);
    $("#files").append(row);
  }
}

function remove(row) {
  chosen.delete(row);
  row.remove();
}

// Each job has a route, a name, a body, a place for its fault, and what to do when it has started.
async function start(jobs) {
  const [address, notes, started] = [location.search, [], []];
  $("#play").disabled = $("#generate").disabled = true;
  for (const { route = "api/tournaments", name, body, fault, done } of jobs) {
    try {
      if (!/^[\w-]{1,64}$/.test(name)) throw new Error("a name has 1 to 64 letters, digits, - and _");
      if (body?.size > LIMIT) throw new Error("larger than the limit of 8 MiB");
      notes.push(...(await play(route, name, { rate: rate.value, paused: paused.checked }, body)).notes);
      setTextOrHide(fault, "");
      started.push(name);
      done?.();
    } catch (error) {
      setTextOrHide(fault, error.message);
    }
  }
  $("#play").disabled = $("#generate").disabled = false;
  const stayed = location.search === address || !address;
  if (jobs.length === 1 && started.length && stayed && address !== `?name=${started[0]}`) go(`?name=${started[0]}`);
  if (notes.length) reply(notes.join("\n"), true);
}

form.onsubmit = (event) => {
  event.preventDefault();
  const jobs = [...chosen].map(([row, body]) => {
    return { name: $("input", row).value, body, fault: $(".fault", row), done: () => remove(row) };
  });
  if (text.value.trim() || !jobs.length) {
    const done = () => (text.value = title.value = "");
    jobs.unshift({ name: title.value || title.placeholder, body: new Blob([text.value]), fault: $("#fault"), done });
  }
  start(jobs);
};
$("#generate").onclick = () => {
  const name = title.value || (suggested ?? unused("random", taken));
  start([{ route: "generated", name, fault: $("#fault") }]);
};
$("#choose").onclick = () => files.click();
files.onchange = () => {
  add(files.files);
  files.value = "";
};
addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  add(event.dataTransfer.files);
  if ($("#lobby").hidden) $("#to-upload").click();
});
