// The prompt view: a prediction, and some ways to look behind it.

import { calling } from "../api.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { key, panel } from "../widgets.js";
import { attentionPanel } from "./attention.js";
import { attribute, attribution } from "./attribution.js";
import { query } from "./box.js";
import { expertsPanel } from "./experts.js";
import { byLayer, predictions } from "./predictions.js";
import { target, targetFields } from "./target.js";

/** @param {import("../types.js").Model} model */
export function promptView(model) {
  const next = live("Running the model", calling("lens"), predictions, ["token", "versus"]);
  const layers = live("Reading each layer", calling("lens"), byLayer);
  const why = live("Splitting the logit", attribute, attribution);
  const fields = targetFields(model);
  const attention = attentionPanel(model);
  const experts = model.config.routing && expertsPanel(model);

  const element = h(
    "div",
    { class: "stack" },
    h(
      "div",
      { class: "columns narrow-first" },
      panel(
        "What comes next",
        [
          "The ",
          key("share", "probability"),
          " of each next token. Click one to explain it, or “vs” to compare with it.",
        ],
        next.element,
      ),
      panel(
        "Why",
        [
          "A token's logit is its score before scores become probabilities. Each part of the model ",
          key("up", "pushes it up"),
          " or ",
          key("down", "pushes it down"),
          ".",
        ],
        fields.element,
        why.element,
      ),
    ),
    h(
      "div",
      { class: model.config.layers > 8 ? "columns" : "columns single" },
      panel(
        "Layer by layer",
        [
          "The next token, as it can be read after each layer. Deeper ",
          key("share", "green"),
          " is likelier, and the final answer is underlined.",
        ],
        layers.element,
      ),
      attention.element,
    ),
    experts?.element,
  );

  function update() {
    fields.sync();
    // Both lenses end in the model's own prediction, and this one needs no fit.
    next.show({ ...query(model), top: 12, lens: "exact" });
    why.show({ ...query(model), ...target(), largest: 10 });
    layers.show({ ...query(model), top: 4 });
    attention.update();
    experts?.update();
  }

  const parts = [next, why, layers, attention, experts, fields];
  return { element, update, stop: () => parts.forEach((part) => part?.stop()) };
}
