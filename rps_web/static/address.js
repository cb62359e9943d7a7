// The browser's address, which decides what the scoreboard shows. Unknown parameters are ignored.

export function currentAddress() {
  const query = new URLSearchParams(location.search);
  const standings = query.has("standings");
  const name = (!standings && query.get("name")) || null;
  return { standings, name, lastResult: Boolean(name) && query.get("result") === "last" };
}

// Goes to another address without loading the document again. main.js listens for the event.
export function navigate(address) {
  history.pushState(null, "", address);
  scrollTo(0, 0);
  dispatchEvent(new PopStateEvent("popstate"));
}

let arrival = null; // what existed when `/` was opened; null once the address is settled

// The address that `/` should become, or null to stay. `/` becomes the board that the server chose, or
// the standings if several are playing. Guides that start together arrive one by one, so a board
// that was chosen while nothing was playing still gives way to the standings until it is touched.
export function automaticAddress(view, isFormInUse) {
  const { standings, name, lastResult } = currentAddress();
  if (lastResult && view.board?.state && view.board.result) return `?name=${name}`; // they are the same run now
  const isBare = !standings && !name;
  if (isBare && view.known) arrival ??= { wasEmpty: !view.tournaments.length, wasIdle: !view.live.length };
  const several = (arrival?.wasEmpty ? view.tournaments : view.live).length > 1;
  if (isBare && view.name) return several || isFormInUse ? "?standings" : `?name=${view.name}`;
  return name && several && arrival?.wasIdle ? "?standings" : null;
}

for (const event of ["pointerdown", "keydown", "popstate"]) addEventListener(event, () => (arrival = null));
