// Calls the server; docs/explorer.md describes its API.

/** @import { Exact, Request, Result, Verb } from "./types.js" */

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
 * @template {Verb} V
 * @template {Request<V>} Given
 * @param {V} verb
 * @param {Exact<V, Given>} request
 * @param {AbortSignal} [signal]
 */
export async function send(verb, request, signal) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const body = JSON.stringify(request);
  const response = await fetch(`api/${verb}`, { method: "POST", headers, body, signal }).catch(unanswered);
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

/**
 * @template {Verb} V
 * @template {Request<V>} Given
 * @param {V} verb
 * @param {Exact<V, Given>} request
 * @param {AbortSignal} [signal]
 * @returns {Promise<Result<V>>}
 */
export async function call(verb, request, signal) {
  return (await send(verb, request, signal)).json();
}

/**
 * The function that calls one verb.
 * @template {Verb} V
 * @param {V} verb
 * @returns {(request: Request<V>, signal: AbortSignal) => Promise<Result<V>>}
 */
export const calling = (verb) => (request, signal) => call(verb, /** @type {never} */ (request), signal);

/**
 * Yields the parts of a verb's answer as they come: text as it is written, or a lesson's progress.
 * @template {"generate" | "lessons"} V
 * @param {V} verb
 * @param {Request<V>} request
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Result<V>>}
 */
export async function* stream(verb, request, signal) {
  const response = await send(verb, /** @type {never} */ ({ ...request, stream: true }), signal);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  const next = () => reader?.read().catch(unanswered);
  for (let read = await next(); read?.value; read = await next()) {
    const lines = (unfinished + read.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      signal.throwIfAborted();
      const part = JSON.parse(line);
      if ("error" in part) throw new Error(part.error);
      yield part;
    }
  }
}
