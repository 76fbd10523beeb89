// The slots view: the browser, on an index that may still be growing.

import { calling } from "../api.js";
import { h } from "../dom.js";
import { browser } from "./browser.js";
import { indexing } from "./indexing.js";

/** @param {import("../types.js").Model} model */
export function slotsView(model) {
  const refresh = () => slots.refresh();
  // Cards that are being read stay put, except to fill an empty list and to show the finished one.
  const status = indexing(
    (now, before) => ((now.tokens > 0 && before.tokens === 0) || now.stage !== before.stage) && refresh(),
    h("button", { class: "small", onclick: refresh }, "Refresh the cards"),
  );
  const slots = browser(
    model.slots.map((_, layer) => layer),
    calling("slots"),
    status.element,
  );
  addEventListener("measured", refresh);

  return {
    element: slots.element,
    update() {
      status.start();
      slots.update();
    },
    stop: () => [status, slots].forEach((part) => part.stop()),
  };
}
