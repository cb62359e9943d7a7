// Requests to the server. Each gives its answer, or throws an Error that says why not.

export async function request(url, { body, type, seconds = 5 } = {}) {
  const post = type && { method: "POST", headers: { "Content-Type": type }, body };
  let response, text;
  try {
    response = await fetch(url, { ...post, signal: AbortSignal.timeout(1000 * seconds) });
    text = await response.text();
  } catch {
    throw new Error("the server did not answer");
  }
  const kind = response.headers.get("Content-Type") ?? "";
  if (response.ok) return kind.includes("json") ? JSON.parse(text) : text;
  if (kind.startsWith("text/plain")) throw new Error(text);
  // Our server answers in plain text, so this is a proxy's own page.
  if (response.status === 413) throw new Error("too large for the proxy (nginx: client_max_body_size 8m)");
  throw new Error(`the server did not answer, and its proxy says ${response.status}`);
}

export function play(route, name, settings, body) {
  const url = `${route}/${encodeURIComponent(name)}?${new URLSearchParams(settings)}`;
  return request(url, { body, type: "application/octet-stream", seconds: 90 });
}
