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

// `/` shows whatever is live until a field or a button is used. Then what is on the screen gets its
// own address, as a new entry in the history, so that Back returns to `/`.
export function stopFollowing(view) {
  const { standings, name } = currentAddress();
  if (!standings && !name) history.pushState(null, "", view.name ? `?name=${view.name}` : "?standings");
}
