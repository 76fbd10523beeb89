// The live card: what the saved page shows, and what only a running model can add.

import { call, calling } from "../api.js";
import { fill, h } from "../dom.js";
import { changes, turn } from "../experiment/changes.js";
import { visible } from "../format.js";
import { live } from "../live.js";
import { prompt } from "../prompt/box.js";
import { note, row } from "../widgets.js";
import { effect, fullCard, section, unread } from "./card.js";
import { firing, onOrOff } from "./firing.js";
import { indexing } from "./indexing.js";

/** @typedef {import("../types.js").Card} Card */

/** @param {import("../types.js").Memory} memory */
function lesson({ context, continuation, subject }) {
  return section(
    "What it was taught",
    Boolean(context) && h("p", {}, h("code", {}, visible(context), h("b", {}, visible(continuation)))),
    note(
      subject
        ? `It fires on “${visible(subject)}”, and steers the layers above it towards the text in bold.`
        : "A line has a slot for each of its tokens. Each fires after exactly the text before it, and writes that token.",
    ),
  );
}

/**
 * @param {import("../types.js").Model} model
 * @param {number} layer
 * @param {number} slot
 */
export function detail(model, layer, slot) {
  const added = slot >= model.slots[layer]; // by a lesson among the changes
  /** @type {Card | undefined} */
  let drawn;
  const onPrompt = live("Running the prompt", calling("activations"), (result) =>
    drawn?.taught
      ? onOrOff(result)
      : [
          note("Its activation at each token."),
          firing(result, Math.abs(drawn?.contexts[0]?.activations[drawn.contexts[0].at] ?? 0)),
        ],
  );
  const measured = live(
    "Running the model without this slot",
    async (/** @type {import("../types.js").Request<"card">} */ request, signal) => {
      const card = await call("card", request, signal);
      dispatchEvent(new Event("measured"));
      return card;
    },
    effect,
  );
  const reading = indexing(({ tokens }) => tokens > 0 && (reading.stop(), card.refresh()));

  function offer() {
    const measure = () => {
      fill(element, measured.element);
      measured.show({ layer, slot, measure: true });
    };
    const element = h(
      "div",
      { class: "stack" },
      note("This runs the model on a sample of the corpus with the slot off."),
      row(h("button", { onclick: measure }, "Measure its effect")),
    );
    return element;
  }

  /** @param {Card} result */
  function draw(result) {
    drawn = result;
    if (prompt(model)) onPrompt.show({ prompt: prompt(model), layer, slots: [slot], changes: changes() });
    const here = Boolean(prompt(model)) && section("On your prompt", onPrompt.element);
    if (result.taught) return [lesson(result.taught), here];
    if (!unread(result))
      return [fullCard(result), here, section("What it is worth", result.loss_tokens ? effect(result) : offer())];
    reading.start();
    return [fullCard(result, reading.element), here];
  }

  const card = live("Reading the slot", calling("card"), draw);
  card.show({ layer, slot, changes: added ? changes() : [] });
  const actions = row(
    h("button", { onclick: () => turn("slot", layer, slot, 10) }, "Turn it up"),
    h("button", { onclick: () => turn("slot", layer, slot, 0) }, "Turn it off"),
  );
  return {
    element: h("div", { class: "stack" }, slot < model.slots[layer] && actions, card.element),
    stop: () => [card, onPrompt, measured, reading].forEach((part) => part.stop()),
  };
}
