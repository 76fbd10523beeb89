// The live card: what the saved page shows, and what only a running model can add.

import { call } from "../api.js";
import { h } from "../dom.js";
import { changes, turn } from "../experiment/changes.js";
import { live } from "../live.js";
import { prompt } from "../prompt/box.js";
import { note, row } from "../widgets.js";
import { effect, fullCard, section, writes } from "./card.js";
import { firing } from "./firing.js";

/** @typedef {import("../types.js").Card} Card */
/** @typedef {{layer: number, slot: number}} Address */

/** @param {import("../types.js").Model} model */
export function detail(model) {
  let peak = 0;
  const onPrompt = live(
    "Running the prompt",
    (/** @type {object} */ request, signal) => call("activations", request, signal),
    (result) => firing(result, peak),
  );
  const measured = live(
    "Running the model without this slot",
    (/** @type {Address} */ request, signal) => call("card", { ...request, measure: true }, signal),
    effect,
  );

  /** @param {Card} card */
  function worth(card) {
    if (card.loss_tokens) return effect(card);
    const measure = () => {
      offer.replaceChildren(measured.element);
      measured.show({ layer: card.layer, slot: card.slot });
    };
    const offer = h(
      "div",
      { class: "stack" },
      note("This runs the model on a sample of the corpus with the slot off."),
      row(h("button", { onclick: measure }, "Measure its effect")),
    );
    return offer;
  }

  /** @param {Card} card */
  function draw(card) {
    const { layer, slot } = card;
    peak = Math.abs(card.contexts[0]?.activations[card.contexts[0].at] ?? 0);
    if (prompt(model)) onPrompt.show({ prompt: prompt(model), layer, slots: [slot], changes: changes() });
    const here =
      Boolean(prompt(model)) && section("On your prompt", note("Its activation at each token."), onPrompt.element);
    if (slot >= model.slots[layer]) {
      const taught = note(
        "You taught this slot, so the corpus has nothing on it. These are the tokens that it pushes up most directly. ",
        layer < model.slots.length - 1 &&
          "A fact's slot works through the layers above it, so its answer need not be among them.",
      );
      return [section("What it writes", taught, h("div", { class: "writes" }, writes(card.writes))), here];
    }
    const actions = row(
      h("button", { onclick: () => turn("slot", layer, slot, 10) }, "Turn it up"),
      h("button", { onclick: () => turn("slot", layer, slot, 0) }, "Turn it off"),
    );
    return [actions, fullCard(card), here, section("What it is worth", worth(card))];
  }

  const card = live("Reading the slot", (/** @type {object} */ request, signal) => call("card", request, signal), draw);
  return {
    /** @type {(layer: number, slot: number) => HTMLElement} */
    show(layer, slot) {
      card.show({ layer, slot, changes: slot >= model.slots[layer] ? changes() : [] });
      return card.element;
    },
    stop: () => [card, onPrompt, measured].forEach((part) => part.stop()),
  };
}
