// The browser's address, which decides what the scoreboard shows. Unknown parameters are ignored.

export function currentAddress() {
  const query = new URLSearchParams(location.search);
  const standings = query.has("standings");
  const name = (!standings && query.get("name")) || null;
  return {
    standings,
    name,
    lastResult: Boolean(name) && query.get("result") === "last",
    race: query.get("race") ?? "",
    isFollowing: !standings && !name, // this is `/`, for which following.js chooses
  };
}

const parametersExceptRace = () => location.search.slice(1).split("&").filter((each) => each && !/^race(=|$)/.test(each));
const withParameters = (parameters) => (parameters.length ? `?${parameters.join("&")}` : "");

// The address without its race, such as "?standings". Unlike the race, it changes only when the
// user goes elsewhere.
export const currentPlace = () => withParameters(parametersExceptRace());

// Puts a race's list into the address, or takes it out if it is empty. The history gets no new entry.
export function setRaceInAddress(list) {
  if (list === currentAddress().race) return;
  const parameters = [...parametersExceptRace(), ...(list ? [`race=${list}`] : [])];
  history.replaceState(null, "", location.pathname + withParameters(parameters));
}

// Goes to another place without loading the document again. main.js listens for the event.
export function navigate(place) {
  history.pushState(null, "", location.pathname + place);
  scrollTo(0, 0);
  dispatchEvent(new PopStateEvent("popstate"));
}
