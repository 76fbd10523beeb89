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

/** @type {(string | null)[]} */
const earlier = [];
/** @type {string | undefined} */
let lastGesture;

/**
 * @param {Change[]} next
 * @param {{gesture?: string, also?: import("../address.js").Update}} [how] One gesture, such as a drag, is undone at once.
 */
export function setChanges(next, { gesture, also } = {}) {
  if (!gesture || gesture !== lastGesture) earlier.push(get("changes"));
  lastGesture = gesture;
  go({ ...also, changes: next.length ? JSON.stringify(next) : null }, gesture);
}

export const canUndo = () => earlier.length > 0;

export function undo() {
  lastGesture = undefined;
  go({ changes: earlier.pop() ?? null });
}

/**
 * Sets the gain of a slot or head, and shows the experiment.
 * @param {"slot" | "head"} kind
 * @param {number} layer
 * @param {number} index
 * @param {number} gain
 */
export function turn(kind, layer, index, gain) {
  const others = changes().filter((c) => !(c.kind === kind && "gain" in c && c.layer === layer && c.index === index));
  setChanges([...others, { kind, layer, index, gain }], { also: { view: "experiment", card: null } });
}
