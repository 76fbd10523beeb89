// The changes to the model, which the address holds and every request carries.

import { get, go } from "../address.js";

/** @typedef {import("../types.js").Change} Change */

/** @returns {Change[]} */
export function changes() {
  try {
    return JSON.parse(get("changes") ?? "[]").filter((/** @type {Change?} */ change) => change?.kind);
  } catch {
    return []; // The address was cut short or edited.
  }
}

/**
 * What a change acts on. A model has one change for each.
 * @param {Change} change
 */
export const placeOf = (change) =>
  "gain" in change
    ? `${change.kind} ${change.layer}${change.kind === "slot" ? ":" : "."}${change.index}`
    : `after ${change.prompt}`;

/**
 * @param {Change[]} next
 * @param {{gesture?: string, also?: import("../address.js").Update}} [how] One gesture, such as a drag, is undone at once.
 */
export function setChanges(next, { gesture, also } = {}) {
  go({ replaced: null, side: null, ...also, changes: next.length ? JSON.stringify(next) : null }, gesture);
}

/**
 * The changes with one more, which takes the place of any that acts on the same thing.
 * @param {Change} change
 */
export function including(change) {
  const at = changes().findIndex((other) => placeOf(other) === placeOf(change));
  return at < 0 ? [...changes(), change] : changes().with(at, change);
}

/**
 * Adds a change, and leaves word in the address of what it replaced.
 * @param {Change} change
 * @param {import("../address.js").Update} also
 */
export function add(change, also) {
  const old = changes().find((other) => placeOf(other) === placeOf(change));
  const replaced =
    old && ("gain" in old ? `the gain of ${old.gain} on ${placeOf(old)}` : `“${old.text}” after “${old.prompt}”`);
  setChanges(including(change), { also: { ...also, replaced: replaced ?? null } });
}

export const chatInView = () => document.body.dataset.view === "chat";

/**
 * Sets the gain of a slot or head, and shows the two models side by side: in the chat, if that is in view.
 * @param {"slot" | "head"} kind
 * @param {number} layer
 * @param {number} index
 * @param {number} gain
 */
export const turn = (kind, layer, index, gain) =>
  add({ kind, layer, index, gain }, { view: chatInView() ? "chat" : "experiment", card: null });
