// Requests to the server. Each returns its answer, or throws a RequestError that gives the cause.

// An error in plain text, as our server's are, is shown as it is. These stand for a proxy's HTML pages.
const PROXY_REFUSALS = {
  401: "this needs a user name and password; try again, and give them when the browser asks",
  413: "too large for the proxy (nginx: client_max_body_size 8m)",
};

const ANSWER_SECONDS = 6; // the server answers within five, once it has the whole request
const RETURN_SECONDS = 1; // the last of those seconds is kept for the answer's way back
const SLOW_LINK = 20_000; // bytes a second

// The server's clock as its latest answer gave it, and ours when that answer arrived.
let clocks = null;

// The time on the server's clock, in Unix seconds. The answer took a while to get here, so this is
// a little behind, and a deadline that is made from it is never too late.
const serverTime = () => clocks.server + (performance.now() - clocks.ours) / 1000;

export class RequestError extends Error {
  // `status` is null if our server did not answer. `wasSent` is whether the server says that it has
  // published something for this request.
  constructor(message, status = null, wasSent = false) {
    super(message);
    this.status = status;
    this.hasActed = status === 507 && wasSent; // only the saving failed, and the message says so
    this.isUnconfirmed = !this.hasActed && (status === null || wasSent); // it may have acted
  }

  // The words that go before the message, for a request that was to change something.
  get outcome() {
    if (this.hasActed) return "Done";
    return this.isUnconfirmed ? "Not confirmed" : "Not done";
  }
}

export async function request(path, { seconds = ANSWER_SECONDS, ...options } = {}) {
  // `fetch` refuses a relative URL if the document's own has a user name and password.
  const url = new URL(path, location.origin + location.pathname);
  const { ok, status, headers, text } = await exchange(url, options, seconds);
  const type = headers.get("Content-Type") ?? "";
  if (ok && !type.includes("html")) return type.includes("json") ? JSON.parse(text) : text;
  if (type.startsWith("text/plain")) throw new RequestError(text, status, headers.has("X-Control-Sent"));
  if (status >= 500) throw new RequestError(`the server did not answer, and its proxy says ${status}`);
  throw new RequestError(PROXY_REFUSALS[status] ?? `a proxy answered in place of the server, with status ${status}`, status);
}

// A request for a change is not aborted when its time is up: the browser may be asking for a
// password, and that would close the question. It waits here until the next change, by when any
// question has been answered, so that such requests cannot use up the browser's connections.
const overdue = [];

function exchange(url, options, seconds) {
  const controller = new AbortController();
  const response = fetch(new Request(url, { ...options, signal: controller.signal }));
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => {
      reject(new RequestError(`no answer in ${seconds} s`));
      if (options.method) overdue.push(controller);
      else controller.abort();
    }, 1000 * seconds);
    response
      .then(async (each) => {
        const time = each.headers.get("X-Server-Time");
        if (time) clocks = { server: Number(time), ours: performance.now() };
        resolve({ ok: each.ok, status: each.status, headers: each.headers, text: await each.text() });
      })
      .catch(() => reject(new RequestError("the server did not answer")))
      .finally(() => clearTimeout(timer));
  });
}

// Every request for a change goes through here. It carries a deadline, so that the server cannot
// obey it after the page has stopped waiting, however long it is held up on the way.
async function change(path, { seconds = ANSWER_SECONDS, headers, ...options }) {
  if (!clocks) throw new Error("the server's answers lack X-Server-Time, which a proxy must pass on");
  for (const controller of overdue.splice(0)) controller.abort();
  const deadline = serverTime() + seconds - RETURN_SECONDS;
  return request(path, { ...options, seconds, headers: { ...headers, "X-Deadline": deadline.toFixed(3) } });
}

// The server refuses if the name has got another run meanwhile.
export const deleteTournament = (name, run) => change(`api/tournaments/${name}?run=${run}`, { method: "DELETE" });

export const deleteListedGuide = ({ name, run }) => change(`listed/${name}/${run}`, { method: "DELETE" });

export function postJson(path, value) {
  return change(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(value) });
}

// Starts a run. `query` has its pace, and perhaps the `run` that the name must still have. Without
// that, the name must have no run. Otherwise the request fails with 412.
export function startRun(path, query, body) {
  const headers = { "Content-Type": "application/octet-stream", ...(!query.run && { "If-None-Match": "*" }) };
  const seconds = ANSWER_SECONDS + Math.min(60, Math.floor((body?.byteLength ?? 0) / SLOW_LINK));
  return change(`${path}?${new URLSearchParams(query)}`, { method: "POST", headers, body, seconds });
}

// Starts a new run of a listed guide. `replacedRun` is the run that its name must have, or null for none.
export function playListedGuide({ name, run }, replacedRun, query = {}) {
  return startRun(`listed/${name}/${run}`, { ...query, ...(replacedRun && { run: replacedRun }) });
}
