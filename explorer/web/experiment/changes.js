// The changes to the model, which the address holds and every request carries.

import { get, go, undo } from "../address.js";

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

/** What is no longer true once the changes are others. */
const outdated = { replaced: null, side: null };

/**
 * One gesture, such as a drag, is undone at once.
 * @param {Change[]} next
 * @param {{gesture?: string, also?: import("../address.js").Update}} [how]
 */
export function setChanges(next, { gesture, also } = {}) {
  go({ ...outdated, ...also, changes: next.length ? JSON.stringify(next) : null }, gesture);
}

export const undoChange = () => undo(outdated);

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

/**
 * What the server was started with, besides the model. It applies to both sides of every comparison.
 * @param {import("../types.js").Model} model
 */
export const served = ({ flags = [] }) =>
  flags.flatMap((flag, i) => (/^--(patch|sae|steer|remove)$/.test(flag) ? [`${flag} ${flags[i + 1]}`] : []));

/**
 * The titles of the model without the user's changes, and with them.
 * @param {import("../types.js").Model} model
 */
export const sideTitles = (model) => ({
  original: served(model).length ? "As served" : "Original",
  changed: "With your changes",
});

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
