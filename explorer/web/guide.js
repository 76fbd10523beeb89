// The words that the page uses, for someone who is new to them.

import { h } from "./dom.js";
import { key, link, panel } from "./widgets.js";

/** @param {[import("./dom.js").Children, import("./dom.js").Children][]} entries */
const definitions = (entries) =>
  h("dl", {}, ...entries.map(([term, meaning]) => [h("dt", {}, term), h("dd", {}, meaning)]));

/** @param {import("./types.js").Model} model */
export function guideView({ description, backend, config, chat }) {
  /** @type {Parameters<typeof definitions>[0][number]} */
  const talk = [
    link({ view: "chat" }, {}, "Chat"),
    "Talk to the model, and click any token of a reply to ask why. The views below ask about that token, " +
      "or else the last.",
  ];
  const tour = definitions([
    ...(chat ? [talk] : []),
    [
      link({ view: "prompt" }, {}, "Prompt"),
      "Type some text. See what the model expects next, and which of its parts made it so.",
    ],
    [
      link({ view: "graph" }, {}, "Graph"),
      "Follow that answer back, through groups of slots that fired, to the tokens that fired them.",
    ],
    [
      link({ view: "slots" }, {}, "Slots"),
      "Search the slots by what fires them or what they write. A slot's name opens its card from anywhere.",
    ],
    [
      link({ view: "experiment" }, {}, "Experiment"),
      "Test your reading: turn a slot up or off, or teach something new, and compare.",
    ],
    [
      "Links",
      "The address holds the whole state, so bookmarks, reload and Back work. It also holds this server's token.",
    ],
    [
      "Keyboard",
      "Tab moves between controls, arrow keys move among tokens, heads and nodes, Enter picks, " +
        "and Escape closes a card.",
    ],
    [
      "Colours",
      [
        key("up", "Orange"),
        " is positive, ",
        key("down", "blue"),
        " is negative, and ",
        key("share", "green"),
        " is a share or a probability.",
      ],
    ],
    ["This model", `${description}. The backend is “${backend}”.`],
  ]);
  const words = definitions([
    [
      "Token",
      "A piece of text: a character, a word or part of one. A model reads tokens and predicts the next. " +
        "␣ is a space, ↵ a newline, � part of a character, and \\u00a0 the code of one that would not show.",
    ],
    [
      "Layer",
      `One step of the model, which has ${config.layers}. Each reads a running sum, the residual stream, ` +
        "and adds to it through its heads and then its slots.",
    ],
    [
      "Head",
      `One of a layer's ${config.heads} ways to look back at earlier tokens and copy from them. ` +
        "Head 2.1 is number 1 of layer 2.",
    ],
    [
      "Slot",
      "A neuron, seen as an entry of a memory. Its key decides how strongly it fires, " +
        "and its value is what it then adds. Slot 2:7 is number 7 of layer 2. All numbers count from 0.",
    ],
    [
      "Activation",
      "How strongly a slot fires at a token. In some models it can be negative, and the slot then writes the opposite.",
    ],
    ["Label", "What a slot fires on → what it writes. A “?” is a half that is not clear, and “unclear” is both."],
    ["Pattern", "The least text that still fires a slot, wherever it stands. A card shows it, if there is one."],
    [
      "Steering",
      "Adding to the stream what sets two kinds of reply apart, so that the model writes more of one kind. " +
        "Its probe reads the same difference, in any text.",
    ],
    [
      "Group",
      "Slots of a graph that fire at one token, in nearby layers, and write the same word. " +
        "Its label is its strongest slot's own.",
    ],
    [
      "Lens",
      "A way to read a slot's value as tokens. The Jacobian lens, used on pretrained models, " +
        "allows for what the later layers do on average. It is fitted once for a model, and kept.",
    ],
    [
      "Prototype",
      [
        "The real text that lies nearest to a slot's key. Cards show it for a refit, " +
          "and for a Yat model that stores them or is given a corpus: try ",
        h("code", {}, "yatbox serve --model prototypes"),
        ".",
      ],
    ],
    ["Logit", "A token's score. A lead of 1 over another token makes it 2.7 times as likely."],
    ["Loss", "How surprised the model is by real text, in nats per token. Lower is better."],
    ["Corpus", ["The text that the cards' examples come from. Give your own with ", h("code", {}, "--corpus"), "."]],
  ]);
  const element = h(
    "div",
    { class: "columns guide" },
    panel("How to explore", "Everything here is computed live, on your own machine.", tour),
    panel("Words", "A transformer, in the terms of this page.", words),
  );
  return { element, update() {}, stop() {} };
}
