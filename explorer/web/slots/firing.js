// A prompt, tinted by how strongly some slots fire on it.

import { h } from "../dom.js";
import { fixed, spelled } from "../format.js";
import { tint } from "../widgets.js";

/**
 * Each token shows the strongest of the slots' activations.
 * @param {import("../types.js").Activations} result
 * @param {number} [full] The size at which the tint is deepest, if none is larger.
 */
export function firing({ tokens, activations }, full = 0) {
  const strongest = activations.map((row) => row.reduce((a, b) => (Math.abs(b) > Math.abs(a) ? b : a)));
  const deepest = Math.max(full, ...strongest.map(Math.abs));
  const items = tokens.map(({ token }, i) =>
    h(
      "li",
      tint(strongest[i], deepest),
      h("bdi", {}, spelled(token)),
      h("small", {}, fixed(strongest[i], deepest < 100 ? 2 : 0)),
    ),
  );
  return h("ol", { class: "firing" }, items);
}
