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
export function placeOf(change) {
  if ("gain" in change) return `${change.kind} ${change.layer}${change.kind === "slot" ? ":" : "."}${change.index}`;
  return "strength" in change ? `the steering “${change.name}”` : `after ${change.prompt}`;
}

/** @param {Change} change */
function described(change) {
  if ("gain" in change) return `the gain of ${change.gain} on ${placeOf(change)}`;
  return "strength" in change ? placeOf(change) : `“${change.text}” after “${change.prompt}”`;
}

export const steerings = () => changes().filter((change) => "strength" in change);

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
  setChanges(including(change), { also: { ...also, replaced: old ? described(old) : null } });
}

/**
 * What the server was started with, besides the model. It applies to both sides of every comparison.
 * @param {import("../types.js").Model} model
 */
export const served = ({ flags = [] }) =>
  flags.flatMap((flag, i) => (/^--(patch|sae|steer|remove)$/.test(flag) ? [`${flag} ${flags[i + 1]}`] : []));

/**
 * The titles of any base, of the model without the user's changes, and of that with them.
 * @param {import("../types.js").Model} model
 */
export const sideTitles = (model) => ({
  base: "Base",
  original: served(model).length || model.base ? "As served" : "Original",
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
