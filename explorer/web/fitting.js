// Says how far the lens has come, while a part of the page waits for it.

import { call } from "./api.js";
import { h } from "./dom.js";
import { percent } from "./format.js";

/**
 * The work on the lens that is going on, if any.
 * @param {import("./types.js").Progress} now
 */
export function lensWork({ lens, stage, done, total, paused }) {
  // A single layer's tokens tell nothing of how much is left.
  if (lens && lens.total > 1) return { ...lens, stage: `preparing the lens (${lens.stage})` };
  return stage === "preparing the lens" && !paused ? { stage, done, total } : undefined;
}

export function fitting() {
  const [bar, text] = [h("progress", { "aria-label": "The lens" }), h("span")];
  // A popover shows over an open card too.
  const element = h("p", { class: "banner fitting", popover: "manual" }, bar, text);

  async function poll() {
    const waiting = () =>
      [...document.querySelectorAll(".live > .status:not(:empty)")].some((e) => e.checkVisibility());
    const work = waiting() && (await call("index", {}).then(lensWork, () => undefined));
    element.hidePopover();
    if (work && waiting()) {
      [bar.max, bar.value] = [work.total || 1, work.done];
      text.textContent = `Now ${work.stage}: ${percent(bar.position)}. It puts slots into words, and is made only once for a model.`;
      element.showPopover();
    }
    setTimeout(poll, 500);
  }

  setTimeout(poll, 500);
  return element;
}
