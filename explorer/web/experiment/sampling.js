// The menus that say how text is written.

import { getNumber } from "../address.js";
import { menu, row } from "../widgets.js";

/**
 * @param {import("../types.js").Model} model
 * @param {string} entry The entry of the address that holds the length.
 * @param {number[]} lengths
 * @param {number} initial
 * @param {() => import("../address.js").Update} [resets] What else changes when a menu does.
 */
export function samplingMenus(model, entry, lengths, initial, resets) {
  const length = menu(
    "Tokens to write",
    entry,
    lengths.map((n) => [n, `${n}`]),
    { initial, resets },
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
    { initial: model.characters ? 0.8 : 0, resets },
  );
  return {
    element: row(length.element, temperature.element),
    /** @returns {import("../types.js").Sampling} */
    value: () => ({
      tokens: Number(length.value()),
      temperature: Number(temperature.value()),
      seed: getNumber("seed") ?? 0,
    }),
    sync() {
      length.sync();
      temperature.sync();
    },
  };
}
