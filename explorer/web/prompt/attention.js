// Where each head of a layer looks.

import { getNumber, go } from "../address.js";
import { calling } from "../api.js";
import { h, roving } from "../dom.js";
import { turn } from "../experiment/changes.js";
import { percent } from "../format.js";
import { live } from "../live.js";
import { key, menu, note, panel, row, shareBar, token } from "../widgets.js";
import { query } from "./box.js";

/**
 * Each weight as its share of the sizes in its row. A delta layer's weights have either sign, and no fixed sum.
 * @param {number[]} weights
 */
function shares(weights) {
  const total = weights.reduce((sum, weight) => sum + Math.abs(weight), 0) || 1;
  return weights.map((weight) => Math.abs(weight) / total);
}

/**
 * A pattern with a pixel for each pair of positions.
 * @param {number[][]} pattern
 */
function thumbnail(pattern) {
  const size = pattern.length;
  const image = new ImageData(size, size);
  const green = [53, 168, 146];
  pattern.map(shares).forEach((weights, from) => {
    for (let to = 0; to <= from; to++)
      image.data.set([...green, 16 + 239 * Math.sqrt(weights[to])], 4 * (from * size + to));
  });
  const canvas = h("canvas", { width: size, height: size });
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}

/** @param {import("../types.js").Attention} result */
function patterns({ tokens, heads }) {
  const chosen = heads.find(({ head }) => head === getNumber("head")) ?? heads[0];
  const { layer, head, pattern } = chosen;
  const at = tokens.length - 1;
  const buttons = heads.map((each) => {
    const onclick = () => go({ head: each.head });
    return h(
      "button",
      { onclick, "data-key": each.head, "aria-pressed": each === chosen },
      thumbnail(each.pattern),
      `head ${layer}.${each.head}`,
    );
  });
  const strongest = shares(pattern[at])
    .slice(0, at + 1)
    .map((weight, position) => ({ weight, position }))
    .sort((a, b) => b.weight - a.weight);
  const items = strongest
    .slice(0, 6)
    .map(({ weight, position }) =>
      h(
        "li",
        {},
        h("span", {}, token(tokens[position].token), h("small", { class: "note" }, ` at ${position}`)),
        shareBar(weight),
      ),
    );
  const rest = strongest.slice(6).reduce((sum, { weight }) => sum + weight, 0);
  const weights = h(
    "div",
    { class: "stack" },
    h("h3", {}, "From ", token(tokens[at].token), ` at position ${at}, head ${layer}.${head} looks at`),
    h("ol", { class: "bars", "aria-label": "Attention weights" }, items),
    chosen.signed === true && note("This is a delta layer, whose weights have either sign. These are their sizes."),
    rest > 0 && note(`The other tokens share ${percent(rest)}.`),
    row(
      h("button", { onclick: () => turn("head", layer, head, 0) }, "Turn this head off"),
      h("button", { onclick: () => turn("head", layer, head, 3) }, "Turn this head up"),
    ),
  );
  return h(
    "div",
    { class: "attention" },
    roving(h("div", { class: "heads", role: "group", "aria-label": "Heads" }, buttons)),
    weights,
  );
}

/** @param {import("../types.js").Model} model */
export function attentionPanel(model) {
  const layer = menu(
    "Layer",
    "layer",
    model.slots.map((_, i) => [i, `${i}`]),
    { initial: model.slots.length - 1 },
  );
  const shown = live("Reading attention", calling("attention"), patterns, ["head"]);
  const explanation = [
    "Each head lets a token look back at earlier ones. In a picture, each row is a token, " +
      "each column is one that it can look at, and deeper ",
    key("share", "green"),
    " is more of its attention.",
  ];

  function update() {
    layer.sync();
    shown.show({ ...query(model), layer: Number(layer.value()) });
  }

  return { element: panel("Attention", explanation, row(layer.element), shown.element), update, stop: shown.stop };
}
