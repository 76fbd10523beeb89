// The menus that say how text is written.

import { getNumber, go } from "../address.js";
import { h } from "../dom.js";
import { menu, row } from "../widgets.js";

/**
 * @param {import("../types.js").Model} model
 * @param {string} entry That of the address which holds the length.
 * @param {number[]} lengths
 * @param {number} initial
 */
export function samplingMenus(model, entry, lengths, initial) {
  const length = menu(
    "Tokens to write",
    entry,
    lengths.map((n) => [n, `${n}`]),
    { initial },
  );
  const temperature = menu(
    "Temperature",
    "temperature",
    [
      [0, "0: always the likeliest"],
      [0.5, "0.5"],
      [0.8, "0.8"],
      [1, "1: as predicted"],
    ],
    { initial: model.characters ? 0.8 : 0 },
  );
  const again = h("button", { onclick: () => go({ seed: (getNumber("seed") ?? 0) + 1 }) }, "Draw again");
  return {
    element: row(length.element, temperature.element, again),
    /** @returns {import("../types.js").Sampling} */
    value: () => ({
      tokens: Number(length.value()),
      temperature: Number(temperature.value()),
      seed: getNumber("seed"),
    }),
    sync() {
      length.sync();
      temperature.sync();
      again.disabled = temperature.value() === "0";
    },
  };
}
