// A part of the page that shows the answer to a request, or says why it can't yet.

import { get } from "./address.js";
import { fill, h } from "./dom.js";

/** @typedef {import("./dom.js").Children} Children */

/** @param {unknown} error */
export function reason(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** The failures on the page, each with the function that tries again. @type {Map<HTMLElement, () => void>} */
const failures = new Map();

/** One problem often stops several parts. The first in sight tells of it, and the others wait. */
function tellOnce() {
  const told = new Set();
  for (const failure of document.querySelectorAll(".content > .failure")) {
    const problem = `${Boolean(failure.closest("dialog"))} ${failure.textContent}`;
    failure.toggleAttribute("hidden", told.has(problem));
    if (failure.checkVisibility()) told.add(problem);
  }
  for (const failure of failures.keys()) if (!failure.isConnected) failures.delete(failure);
}

function tryAgain() {
  for (const [failure, retry] of [...failures]) if (failure.isConnected) retry();
}

/**
 * @template Request, Result
 * @param {string} doing What to say while waiting, if anything.
 * @param {(request: Request, signal: AbortSignal, early: (part: Result) => void) => Promise<Result>} load
 * @param {(result: Result, request: Request) => Children} draw
 * @param {string[]} reads The entries of the address that the drawing depends on.
 */
export function live(doing, load, draw, reads = []) {
  const status = h("p", { class: "status", role: "status" });
  const content = h("div", { class: "content" });
  const element = h("div", { class: "live" }, status, content);
  const read = () => JSON.stringify(reads.map(get));
  let [asked, drawnFor] = ["", ""];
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
    if (JSON.stringify(request) === asked) return read() === drawnFor ? tellOnce() : redraw();
    stop();
    asked = JSON.stringify(request);
    const { signal } = (pending = new AbortController());
    redraw = () => {};
    element.ariaBusy = "true";
    fill(status, doing && `${doing}…`);
    /** @param {Result} result */
    const arrived = (result) => {
      if (signal.aborted) return;
      redraw = () => {
        drawnFor = read();
        fill(content, draw(result, request));
      };
      redraw();
      fill(status);
    };
    try {
      arrived(await load(request, signal, arrived));
    } catch (error) {
      if (!signal.aborted) fail(error);
    }
    if (!signal.aborted) element.ariaBusy = "false";
    tellOnce();
  }

  /** @param {unknown} error */
  function fail(error) {
    const button = h("button", { onclick: tryAgain }, "Try again");
    const failure = h("p", { class: "failure", role: "alert" }, h("span", {}, reason(error)), button);
    failures.set(failure, refresh);
    redraw = tellOnce;
    fill(content, failure, h("p", { class: "empty held" }, "This waits on the problem above."));
    fill(status);
  }

  /** Sends the last request again. */
  function refresh() {
    const request = asked;
    asked = "";
    if (request) show(JSON.parse(request));
  }

  /** Has the next request sent even if it is the same as the last. */
  function forget() {
    asked = "";
  }

  return { element, show, stop, refresh, forget, redraw: () => redraw() };
}
