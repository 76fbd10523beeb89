// A part of the page that shows the answer to a request, or says why it can't yet.

import { fill, h } from "./dom.js";

/** @typedef {import("./dom.js").Children} Children */

/** @param {unknown} error */
export function reason(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * @template Request, Result
 * @param {string} doing What to say while waiting.
 * @param {(request: Request, signal: AbortSignal) => Promise<Result>} load
 * @param {(result: Result, request: Request) => Children} draw
 */
export function live(doing, load, draw) {
  const status = h("p", { class: "status", role: "status" });
  const content = h("div", { class: "content" });
  const element = h("div", { class: "live" }, status, content);
  let asked = "";
  let pending = new AbortController();
  let redraw = () => {};

  /** Abandons the request in flight, which makes the server stop working on it. */
  function stop() {
    pending.abort();
    if (element.ariaBusy === "true") asked = "";
  }

  /**
   * Draws the answer to a request, which is sent only if it differs from the last. The old answer stays meanwhile.
   * @param {Request} request
   */
  async function show(request) {
    if (JSON.stringify(request) === asked) return redraw();
    stop();
    asked = JSON.stringify(request);
    const { signal } = (pending = new AbortController());
    redraw = () => {};
    element.ariaBusy = "true";
    fill(status, `${doing}…`);
    try {
      const result = await load(request, signal);
      if (signal.aborted) return;
      redraw = () => fill(content, draw(result, request));
      redraw();
    } catch (error) {
      if (signal.aborted) return;
      const button = h("button", { onclick: refresh }, "Try again");
      fill(content, h("p", { class: "failure", role: "alert" }, h("span", {}, reason(error)), button));
    }
    element.ariaBusy = "false";
    fill(status);
  }

  /** Sends the last request again. */
  function refresh() {
    const request = asked;
    asked = "";
    if (request) show(JSON.parse(request));
  }

  return { element, show, stop, refresh };
}
