// The question that the upload form asks when a name is taken. It says what the upload would replace.

import { count, number } from "./format.js";
import { isOver } from "./game.js";
import { request } from "./server.js";

// Returns the parameters that let an upload replace what the user has agreed to. Throws if the user
// declines, or if the name is playing.
export async function askToReplace(name) {
  const [entry, listed] = await Promise.all([entryOf(name), request(`listed/${name}`)]);
  if (!entry && !listed.length) return {}; // it has just been removed
  if (entry?.live) throw new Error(`“${name}” is still playing: stop it, or choose another name`);
  const losses = [...(entry ? lossesOfRun(entry) : []), ...listed.map(lossOfListedGuide)];
  if (!confirm([`Replace “${name}”?`, ...losses].join(" "))) {
    throw new Error(`not played: “${name}” was kept, so choose another name`);
  }
  return { replace: true, ...(entry && { run: entry.state.run }) };
}

// Returns null for a name that has no run, such as one that is only listed.
async function entryOf(name) {
  try {
    return await request(`api/tournaments/${name}`);
  } catch (error) {
    if (error.status === 404) return null;
    throw error;
  }
}

function lossesOfRun({ phase, scored, rounds, result, last_result }) {
  if (result) return ["Its guide is replaced now, and its result when the new run finishes."];
  const progress = `${number(scored)} of ${count(rounds, "round")}`;
  const run = isOver(phase)
    ? `Its last run ended after ${progress}, and is replaced now.`
    : `Its run was interrupted after ${progress}, and can no longer be resumed if you replace it.`;
  return last_result ? [run, "Its last result is replaced when the new run finishes."] : [run];
}

const lossOfListedGuide = ({ rounds }) =>
  `It has a listed guide of ${count(rounds, "round")}, whose run the broker does not have. That guide is deleted for good.`;
