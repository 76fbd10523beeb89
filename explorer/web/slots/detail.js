// The live card: what the saved page shows, and what only a running model can add.

import { calling } from "../api.js";
import { conversation } from "../chat/messages.js";
import { fill, h } from "../dom.js";
import { changes, chatInView, turn } from "../experiment/changes.js";
import { unescaped, visible } from "../format.js";
import { live } from "../live.js";
import { changesAsked, ids, prompt, text } from "../prompt/box.js";
import { field, note, row } from "../widgets.js";
import { effect, fullCard, section, strongest, unread } from "./card.js";
import { firing, onOrOff } from "./firing.js";
import { indexing } from "./indexing.js";

/** @typedef {import("../types.js").Card} Card */

/** @param {import("../types.js").Memory} memory */
function lesson({ name, context, continuation, subject, chat, direction }) {
  if (direction) {
    const when = direction.gate ? `if the prompt matches “${visible(direction.gate)}”` : "at every token";
    return section(
      "A direction",
      note(`It adds “${visible(name)}” to the stream at strength ${direction.strength}, ${when}.`),
    );
  }
  return section(
    "What it was taught",
    Boolean(context) && h("p", {}, h("code", {}, visible(context), chat && " → ", h("b", {}, visible(continuation)))),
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
 * @param {number} sign The one to lead with, or 0 for the stronger.
 */
export function detail(model, layer, slot, sign) {
  const added = slot >= model.slots[layer]; // by a lesson among the changes
  /** @type {Card | undefined} */
  let drawn;
  /** @param {import("../types.js").Activations} result */
  const activations = (result) =>
    drawn?.taught
      ? onOrOff(result)
      : [note("Its activation at each token."), firing(result, drawn ? strongest(drawn) : 0)];
  const onPrompt = live("Running the prompt", calling("activations"), activations);
  const onSentence = live("Running the sentence", calling("activations"), activations);
  const sentence = h("input", { placeholder: "Any text. \\n is a newline", "data-key": "sentence" });
  const trySentence = (/** @type {Event} */ event) => {
    event.preventDefault();
    if (!sentence.value) return;
    onSentence.show({ prompt: unescaped(sentence.value), layer, slots: [slot], changes: added ? changes() : [] });
  };
  const trial = section(
    "Try a sentence",
    h("form", { class: "row sentence", onsubmit: trySentence }, field("Sentence", sentence), h("button", {}, "Try it")),
    onSentence.element,
  );
  const reading = indexing(({ tokens }) => tokens > 0 && (reading.stop(), card.refresh()));

  /**
   * A button that measures the slot, which both finds its effect and checks its reading.
   * @param {string} name
   * @param {string} explanation
   */
  function offer(name, explanation) {
    const measured = live("Running the model with this slot changed", calling("card"), () => {
      dispatchEvent(new Event("measured"));
      card.refresh();
      return undefined;
    });
    const measure = () => {
      fill(element, measured.element);
      measured.show({ layer, slot, measure: true });
    };
    const element = h("div", { class: "stack" }, note(explanation), row(h("button", { onclick: measure }, name)));
    return { element, stop: measured.stop };
  }
  const check = offer("Check this reading", "To check it, the slot's value is really added on some of the corpus.");
  const worth = offer("Measure its effect", "This runs the model on a sample of the corpus with the slot off.");

  /** @param {Card} result */
  function draw(result) {
    drawn = result;
    const inChat = chatInView() && !ids();
    const asked = inChat ? conversation().messages.length > 0 && conversation() : Boolean(prompt(model)) && text(model);
    if (asked) onPrompt.show({ ...asked, layer, slots: [slot], changes: added ? changes() : changesAsked() });
    const here = asked && section(inChat ? "On your chat" : "On your prompt", onPrompt.element);
    if (result.taught) return [lesson(result.taught), here, trial];
    if (!unread(result))
      return [
        fullCard(result, undefined, check.element),
        here,
        trial,
        section("What it is worth", result.loss_tokens ? effect(result) : worth.element),
      ];
    reading.start();
    return [fullCard(result, reading.element), here, trial];
  }

  const card = live("Reading the slot", calling("card"), draw);
  card.show({ layer, slot, sign, changes: added ? changes() : [] });
  const actions = row(
    h("button", { onclick: () => turn("slot", layer, slot, 10) }, "Turn it up"),
    h("button", { onclick: () => turn("slot", layer, slot, 0) }, "Turn it off"),
  );
  return {
    element: h("div", { class: "stack" }, slot < model.slots[layer] && actions, card.element),
    stop: () => [card, onPrompt, onSentence, check, worth, reading].forEach((part) => part.stop()),
  };
}
