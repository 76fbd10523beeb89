// Which parts of the model pushed a token up or down.

import { call } from "../api.js";
import { h } from "../dom.js";
import { chance, count, inExpert, listed } from "../format.js";
import { writtenBy } from "../slots/search.js";
import { link, note, signedBars, slotLink, token } from "../widgets.js";
import { explaining, standing } from "./target.js";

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

/**
 * An attribution with what its slots write, by their names.
 * @typedef {import("../types.js").Attribution & {words: Record<string, string>}} Worded
 */

/**
 * Gives the parts at once, and then the words that each slot writes with the sign that it has here.
 * The words may have to wait for the lens.
 * @param {import("../types.js").Request<"attribute">} request
 * @param {AbortSignal} signal
 * @param {(part: Worded) => void} early
 */
export async function attribute(request, signal, early) {
  /** @type {Worded} */
  const result = { ...(await explaining("attribute")(request, signal)), words: {} };
  early(result);
  const slots = result.parts.filter(({ source }) => source === "slot");
  for (const [layer, parts] of Map.groupBy(slots, (part) => part.layer)) {
    const asked = { layer, slots: parts.map(({ index }) => index), top: 3, changes: request.changes };
    const reading = await call("read", asked, signal).catch(() => undefined); // The parts stand without their words.
    reading?.slots.forEach((slot, i) => {
      const belowZero = (parts[i].activation ?? 0) < 0;
      const [up, down] = [belowZero, !belowZero].map((opposite) => writtenBy(slot, opposite).map(({ token }) => token));
      result.words[parts[i].name] =
        up.length || !down.length ? `writes ${listed(up) || "nothing clear"}` : `pushes down ${listed(down)}`;
    });
  }
  return result;
}

/**
 * @param {import("../types.js").Part} part
 * @param {Worded} result
 */
function label({ source, layer, index, expert, name, activation }, { words }) {
  if (source === "slot")
    return [
      slotLink(layer, index, activation),
      inExpert(expert),
      name in words && h("small", { class: "gloss" }, words[name]),
    ];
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
  skip: "linear skips",
  error: "autoencoders' error",
};

/** @param {Worded} result */
export function attribution(result) {
  const { parts, totals, logit, probability } = result;
  const largest = parts.map((part) => ({ label: label(part, result), value: part.value }));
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
          "These add up to that number. A head copies from earlier tokens, a slot is a neuron, " +
            "and a bias is a constant. ",
          "Only direct pushes count here; the ",
          link({ view: "graph" }, {}, "graph"),
          " follows what made the slots fire.",
        ),
      ),
    ),
  ];
}
