// A prompt, tinted by how strongly some slots fire on it.

import { h } from "../dom.js";
import { fixed, spelled } from "../format.js";
import { note, tint } from "../widgets.js";

/** @typedef {import("../types.js").Activations} Activations */

/**
 * @param {Activations} result
 * @param {(activations: number[]) => [import("../dom.js").Attributes, string]} reading A token's tint and caption.
 */
function captioned({ tokens, activations }, reading) {
  const items = tokens.map(({ token }, i) => {
    const [tinted, caption] = reading(activations[i]);
    return h("li", tinted, h("bdi", {}, spelled(token)), h("small", {}, caption));
  });
  return h("ol", { class: "firing" }, items);
}

/**
 * One slot's activation at each token.
 * @param {Activations} result
 * @param {number} full The size at which the tint is deepest, if none is larger.
 */
export function firing(result, full) {
  const deepest = Math.max(full, ...result.activations.flat().map(Math.abs));
  return captioned(result, ([value]) => [tint(value, deepest), fixed(value, deepest < 100 ? 2 : 0)]);
}

/**
 * Where any of some taught slots fires. They are on or off, and the size of their activations means nothing.
 * @param {Activations} result
 */
export function onOrOff({ tokens, activations }) {
  const fires = activations.map((values) => values.some(Boolean));
  if (!fires.includes(true)) return note("It is silent on this prompt.");
  const lead = 8; // tokens before the first that fires it
  /** @type {<T>(all: T[]) => T[]} */
  const near = (all) =>
    all.length > 4 * lead ? all.slice(Math.max(fires.indexOf(true) - lead, 0), fires.lastIndexOf(true) + lead) : all;
  return captioned({ tokens: near(tokens), activations: near(activations) }, (values) =>
    values.some(Boolean) ? [tint(1, 1), "fires"] : [{}, "·"],
  );
}
