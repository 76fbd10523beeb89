// The slots view: the browser, on an index that may still be growing.

import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { count } from "../format.js";
import { reason } from "../live.js";
import { note } from "../widgets.js";
import { browser } from "./browser.js";

/** @param {import("../types.js").Model} model */
export function slotsView(model) {
  const status = h("div", { class: "indexing" });
  const slots = browser(
    model.slots.map((_, layer) => layer),
    (search, signal) => call("slots", search, signal),
    status,
  );
  let timer = 0;
  let watching = false;
  /** @type {import("../types.js").Progress | undefined} */
  let last;

  async function poll() {
    const now = await call("index", {}).catch(
      (error) => void fill(status, h("p", { class: "failure" }, reason(error))),
    );
    if (now) {
      // Cards that are being read stay put, except to fill an empty list and to show the finished one.
      if (last && ((now.tokens > 0 && last.tokens === 0) || now.stage !== last.stage)) slots.refresh();
      fill(
        status,
        note(
          `The corpus is ${now.corpus}: ${count(now.tokens)} tokens${now.stage === "reading the corpus" ? " so far" : ""}.`,
        ),
        now.error && h("p", { class: "failure" }, `Indexing stopped: ${now.error}`),
        now.stage && [
          h("progress", { value: now.done, max: now.total || 1, "aria-label": now.stage }),
          note(`Now ${now.stage}. The cards can be used meanwhile.`),
          h("button", { class: "small", onclick: slots.refresh, "data-key": "refresh" }, "Refresh them"),
        ],
      );
      last = now;
    }
    clearTimeout(timer);
    if (watching && now?.stage !== "") timer = setTimeout(poll, 1000);
  }

  return {
    element: slots.element,
    update() {
      if (!watching) poll();
      watching = true;
      slots.update();
    },
    stop() {
      watching = false;
      slots.stop();
    },
  };
}
