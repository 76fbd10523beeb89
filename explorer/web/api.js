// Calls the server; docs/explorer.md describes its API.

const token = new URLSearchParams(location.search).get("token") ?? "";

/**
 * @param {unknown} cause
 * @returns {never}
 */
function unanswered(cause) {
  throw new Error("the server does not answer; is yatbox serve still running?", { cause });
}

/**
 * Sends a request, and throws the server's own words if it is refused.
 * @param {string} name
 * @param {object} request
 * @param {AbortSignal} [signal]
 */
export async function send(name, request, signal) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const body = JSON.stringify(request);
  const response = await fetch(`api/${name}`, { method: "POST", headers, body, signal }).catch(unanswered);
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

/**
 * @template {keyof import("./types.js").Results} Name
 * @param {Name} name
 * @param {object} request
 * @param {AbortSignal} [signal]
 * @returns {Promise<import("./types.js").Results[Name]>}
 */
export async function call(name, request, signal) {
  return (await send(name, request, signal)).json();
}

/**
 * Yields generated text as it is written.
 * @param {object} request
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<string>}
 */
export async function* generate(request, signal) {
  const response = await send("generate", { ...request, stream: true }, signal);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  const next = () => reader?.read().catch(unanswered);
  for (let read = await next(); read?.value; read = await next()) {
    const lines = (unfinished + read.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      const { text, error } = JSON.parse(line);
      if (error) throw new Error(error);
      yield text;
    }
  }
}
