// How far the server has come with the corpus, and a button to pause it.

import { call } from "../api.js";
import { h } from "../dom.js";
import { count, percent } from "../format.js";
import { live } from "../live.js";
import { lensWork } from "../fitting.js";
import { note } from "../widgets.js";

/** @typedef {import("../types.js").Progress} Progress */

/**
 * @param {(now: Progress, before: Progress) => void} onprogress
 * @param {import("../dom.js").Children} [meanwhile] Shown while there is work left.
 */
export function indexing(onprogress, meanwhile) {
  let timer = 0;
  /** @type {Progress | undefined} */
  let last;
  const bar = h("progress", { "aria-label": "Indexing" });
  const [read, doing] = [note(), note()];
  const toggle = h("button", { class: "small", onclick: () => shown.show({ pause: !last?.paused, at: Date.now() }) });
  const working = h("div", { class: "indexing" }, bar, doing, toggle, meanwhile);
  const stopped = h("p", { class: "failure" });

  /** The controls stay the same elements, as a press may span an update. @param {Progress} now */
  function draw(now) {
    const { corpus, tokens, paused, error } = now;
    const work = lensWork(now);
    const { stage, done, total } = now.stage && work?.measured ? work : now;
    read.textContent = `The corpus is ${corpus}: ${count(tokens)} tokens${stage === "reading the corpus" ? " so far" : ""}.`;
    doing.textContent = `${paused ? "Paused while" : "Now"} ${stage}: ${percent(done / (total || 1))}.`;
    toggle.textContent = paused ? "Go on" : "Pause";
    stopped.textContent = `Indexing stopped: ${error}`;
    [bar.max, bar.value, working.hidden, stopped.hidden] = [total || 1, done, !stage, !error];
    onprogress(now, last ?? now);
    last = now;
    clearTimeout(timer);
    if (stage) timer = setTimeout(start, 1000);
    return undefined;
  }

  const shown = live(
    "",
    (/** @type {{pause?: boolean, at: number}} */ { pause }, signal) => call("index", { pause }, signal),
    draw,
  );
  const start = () => void shown.show({ at: Date.now() });

  function stop() {
    clearTimeout(timer);
    shown.stop();
  }

  return { element: h("div", { class: "indexing" }, read, working, stopped, shown.element), start, stop };
}
