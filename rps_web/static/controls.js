// Steers the tournament that is on the screen, and says whether each control was done.

import { $, reply } from "./dom.js";
import { request, play } from "./server.js";

const VALID_FOR = 4; // seconds after the state on the screen, in case the server itself hangs

let board;

export function showControls(fresh, allowed) {
  // What was typed for one producer is not meant for the next.
  if (fresh.state.producer !== board?.state.producer) for (const form of $("#controls").querySelectorAll("form")) form.reset();
  board = fresh;
  const over = ["finished", "stopped", "failed"].includes(board.phase);
  const looping = board.live && board.state.loop;
  $("#controls").hidden = !allowed || over;
  $("#stop").hidden = !allowed || (over && !looping);
  $("#again").hidden = !allowed || board.phase !== "finished" || looping || board.log === "missing";
  // Two buttons and not a toggle, so that a second press, by anyone, changes nothing.
  $("#pause").classList.toggle("main", board.phase !== "paused");
  $("#resume").classList.toggle("main", board.phase === "paused");
  $("#rate input").placeholder = board.state.rate;
}

async function send(action, value, { name, state } = board) {
  const control = { action, value, producer: state.producer, expires_at: state.sent_at + VALID_FOR };
  try {
    await request(`control?name=${name}`, { body: JSON.stringify(control), type: "application/json" });
    reply("Confirmed", true);
    return true;
  } catch (error) {
    reply(`Not done: ${error.message}`);
  }
}

for (const action of ["pause", "resume", "step"]) $(`#${action}`).onclick = () => send(action);
$("#max").onclick = () => send("rate", "max");
$("#stop").onclick = () => {
  const { name, state, phase } = board;
  const asked = performance.now();
  const loss = phase === "finished" ? "Its loop ends, and this result stays." : "This run ends without a result.";
  if (!confirm(`Stop “${name}”? ${loss}`)) return;
  const sent_at = state.sent_at + (performance.now() - asked) / 1000; // the page stood still meanwhile
  send("stop", null, { name, state: { ...state, sent_at } });
};
for (const action of ["rate", "skip-to"]) {
  $(`#${action}`).onsubmit = async (event) => {
    event.preventDefault();
    if (await send(action, event.target.elements.value.valueAsNumber)) event.target.reset();
  };
}
$("#again").onclick = async (event) => {
  event.target.disabled = true;
  await play("again", board.name, { rate: board.state.rate }).catch((error) => reply(`Not done: ${error.message}`));
  event.target.disabled = false;
};
