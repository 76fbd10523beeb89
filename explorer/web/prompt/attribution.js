// Which parts of the model pushed a token up or down.

import { h } from "../dom.js";
import { chance, count } from "../format.js";
import { link, note, signedBars, slotLink, token } from "../widgets.js";
import { standing } from "./target.js";

/**
 * A head's name, which shows its attention.
 * @param {number} layer
 * @param {number} head
 */
export function headLink(layer, head) {
  const onclick = () => setTimeout(() => document.querySelector('[aria-label="Attention"]')?.scrollIntoView(), 50);
  return link(
    { view: "prompt", layer, head },
    { class: "slot", onclick, "data-key": `head ${layer}.${head}` },
    `head ${layer}.${head}`,
  );
}

/** @param {import("../types.js").Part} part */
function label({ source, layer, index, name }) {
  if (source === "slot") return slotLink(layer, index);
  if (source === "head") return headLink(layer, index);
  if (source === "embedding") return "the token read";
  return name
    .replace(/^attn(\d+)/, "attention $1")
    .replace(/^ffn(\d+)/, "layer $1")
    .replace(/[._]/g, " ");
}

/** @type {Record<string, string>} */
const sources = {
  slot: "all slots",
  head: "all heads",
  embedding: "the token read",
  bias: "biases",
  error: "autoencoders' error",
};

/** @param {import("../types.js").Attribution} result */
export function attribution(result) {
  const { parts, totals, logit, probability } = result;
  const largest = parts.map((part) => ({ label: label(part), value: part.value }));
  const sums = Object.keys(sources).flatMap((source) =>
    totals[source] ? [{ label: sources[source], value: totals[source] }] : [],
  );
  return [
    h(
      "p",
      {},
      standing(result, logit - (totals.shared ?? 0)),
      result.versus ? [". The probability of ", token(result.token), " is "] : ". Its probability is ",
      h("b", {}, chance(probability)),
      ".",
    ),
    h(
      "div",
      { class: "columns inner" },
      h(
        "div",
        { class: "stack" },
        h("h3", {}, `The largest of ${count(result.part_count)} parts`),
        signedBars("Largest parts", largest),
      ),
      h(
        "div",
        { class: "stack" },
        h("h3", {}, "All parts, by kind"),
        signedBars("Totals", sums),
        note(
          "These add up to that number. A head copies from earlier tokens, a slot is a neuron, and a bias is a constant. ",
          "Only direct pushes count here; the ",
          link({ view: "graph" }, {}, "graph"),
          " follows what made the slots fire.",
        ),
      ),
    ),
  ];
}
