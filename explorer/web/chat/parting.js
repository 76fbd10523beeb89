// Why the model says a token that its base would not: the parts of the gap between them.

import { calling } from "../api.js";
import { h } from "../dom.js";
import { chance, count, fixed, listed, percent, signed } from "../format.js";
import { live } from "../live.js";
import { headLink } from "../prompt/attribution.js";
import { note, signedBars, slotLink, token } from "../widgets.js";

/** @typedef {import("../types.js").Result<"diff">} Difference */

/** @param {Difference["parts"][number]} part */
function labelOf({ source, layer, index, name, words }) {
  if (source === "slot") return [slotLink(layer, index), words ? ` ${listed(words)}` : ""];
  return source === "head" ? headLink(layer, index) : name;
}

/** @param {Difference} difference */
function draw({ tokens: [asked], gap, sum, parts, reverted }) {
  const checks = reverted.map(({ size, share, control }) =>
    h("li", {}, `${count(size)} slots undo ${percent(share)}, and as many at random ${percent(control)}.`),
  );
  return [
    h("p", {}, token(asked.token), ` has ${chance(asked.tuned)} here, and ${chance(asked.base)} in the base.`),
    note(
      `That is ${signed(gap)} in log-odds. The changes below sum to ${fixed(sum)}. Words are what a slot writes more of.`,
    ),
    signedBars(
      "The parts of the gap",
      parts.map((part) => ({ label: labelOf(part), value: part.value })),
    ),
    checks.length > 0 && [note("With the leading slots really put back as the base has them:"), h("ul", {}, checks)],
  ];
}

export function parting() {
  const gap = live("Splitting the gap between the two models", calling("diff"), draw);
  return { ...gap, element: h("div", { class: "stack" }, h("h3", {}, "Against the base"), gap.element) };
}
