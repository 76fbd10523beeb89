// The experiment view: the changed model beside the original.

import { go } from "../address.js";
import { calling } from "../api.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { ids, query, text } from "../prompt/box.js";
import { likeliest } from "../prompt/predictions.js";
import { empty, key, note, panel, shareBar, token } from "../widgets.js";
import { changes, sideTitles } from "./changes.js";
import { forms } from "./forms.js";
import { changesPanel } from "./panel.js";
import { samplingMenus } from "./sampling.js";
import { writer } from "./writer.js";

/** @param {string} title */
function side(title) {
  const next = live("Running the model", calling("lens"), (guesses) =>
    h(
      "ol",
      { class: "bars" },
      ...likeliest(guesses).map((scored) => h("li", {}, h("span", {}, token(scored.token)), shareBar(scored.score))),
    ),
  );
  const written = writer();
  const body = h("div", { class: "stack" }, next.element, written.element);
  const unused = empty("Make a change to see it here, beside the original.");
  const stop = () => [next, written].forEach((part) => part.stop());
  return {
    element: h("section", { class: "stack", "aria-label": title }, h("h3", {}, title), body, unused),
    stop,
    /** @type {(query: import("../types.js").Query, sampling: import("../types.js").Sampling) => void} */
    show(query, sampling) {
      body.hidden = query.changes?.length === 0;
      unused.hidden = !body.hidden;
      if (body.hidden) return stop();
      next.show({ ...query, top: 6, lens: "exact" });
      written.show({ ...query, ...sampling });
    },
  };
}

/** @param {import("../types.js").Model} model */
export function experimentView(model) {
  const original = side(sideTitles(model).original);
  const changed = side(sideTitles(model).changed);
  const sampling = samplingMenus(model, "length", [20, 50, 150, 400], model.characters ? 150 : 20);
  const again = h("button", { onclick: () => go({ seed: sampling.value().seed + 1 }) }, "Draw again");
  sampling.element.append(again);
  const shown = { text: () => text(model), generation: () => ({ ...query(model), ...sampling.value() }) };
  const made = changesPanel(model, shown, forms(model));

  const fromChat = note("Both sides read the prompt above, with the replies that one side wrote in the chat.");

  const element = h(
    "div",
    { class: "columns narrow-first" },
    made.element,
    panel(
      "Before and after",
      [
        "The ",
        key("share", "probability"),
        " of each next token, and then the model's own continuation. ",
        "Both sides use the same random draws, so any difference comes from your changes.",
      ],
      fromChat,
      sampling.element,
      h("div", { class: "columns inner" }, original.element, changed.element),
    ),
  );

  function update() {
    sampling.sync();
    again.disabled = sampling.value().temperature === 0;
    fromChat.hidden = !ids();
    made.update();
    changed.show({ ...query(model), changes: changes() }, sampling.value());
    original.show({ ...query(model), changes: undefined }, sampling.value());
  }

  return { element, update, stop: () => [made, original, changed].forEach((part) => part.stop()) };
}
