// Requests to the server. Each returns its answer, or throws a RequestError that gives the cause.

class RequestError extends Error {
  // `status` is null if our server did not answer. Then the request may still have taken effect,
  // as may a control that the server had already published.
  constructor(message, status = null, controlSent = false) {
    super(message);
    this.status = status;
    this.outcome = status === null || controlSent ? "Not confirmed" : "Not done";
  }
}

export async function request(url, { seconds = 5, ...options } = {}) {
  let response, text;
  try {
    response = await fetch(url, { ...options, signal: AbortSignal.timeout(1000 * seconds) });
    text = await response.text();
  } catch {
    throw new RequestError("the server did not answer");
  }
  const { ok, status, headers } = response;
  const type = headers.get("Content-Type") ?? "";
  if (ok) return type.includes("json") ? JSON.parse(text) : text;
  if (type.startsWith("text/plain")) throw new RequestError(text, status, headers.has("X-Control-Sent"));
  // Our server's errors are plain text, so this one comes from a proxy.
  if (status === 413) throw new RequestError("too large for the proxy (nginx: client_max_body_size 8m)", status);
  throw new RequestError(`the server did not answer, and its proxy says ${status}`);
}

export function postJson(url, value) {
  return request(url, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(value) });
}

// Starts a run. `pace` is { rate, paused }. Unless `replace` is set, a taken name fails with 412.
export function startRun(route, name, pace, { body, replace }) {
  const headers = { "Content-Type": "application/octet-stream", ...(!replace && { "If-None-Match": "*" }) };
  const url = `${route}/${encodeURIComponent(name)}?${new URLSearchParams(pace)}`;
  return request(url, { method: "POST", headers, body, seconds: 90 });
}
