// Says how far the lens has come, while a part of the page waits for it.

import { call } from "./api.js";
import { h } from "./dom.js";
import { percent } from "./format.js";

/**
 * The work on the lens that is going on, if any. One that weighs a single layer's tokens can't tell how much is left.
 * @param {import("./types.js").Progress} now
 */
export const lensWork = ({ lens }) =>
  lens && { ...lens, stage: `preparing the lens (${lens.stage})`, measured: lens.total > 1 };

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
      if (!work.measured) bar.removeAttribute("value");
      const share = work.measured ? `: ${percent(bar.position)}` : "";
      text.textContent = `Now ${work.stage}${share}. It puts slots into words, and is made only once for a model.`;
      element.showPopover();
    }
    setTimeout(poll, 500);
  }

  setTimeout(poll, 500);
  return element;
}
