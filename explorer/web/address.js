// The page's state lives after the # in its address, so links, reload and Back need nothing else.

/** @typedef {Record<string, string | number | null>} Update Null removes an entry. */

/** @type {(() => void)[]} */
const listeners = [];
const entries = () => new URLSearchParams(location.hash.slice(1));

/** @param {string} name */
export const get = (name) => entries().get(name);

/**
 * An entry as a number, or undefined if it is missing or is not one.
 * @param {string} name
 */
export function getNumber(name) {
  const value = Number(get(name) || NaN);
  return Number.isFinite(value) ? value : undefined;
}

/**
 * The address that an update leads to.
 * @param {Update} update
 */
export function href(update) {
  const next = entries();
  for (const [name, value] of Object.entries(update)) {
    if (value === null) next.delete(name);
    else next.set(name, String(value));
  }
  return `#${next}`;
}

/** @type {string | undefined} */
let lastGesture;

/**
 * Applies an update. Updates in a row that name the same gesture, such as typing, are one step for Back.
 * @param {Update} update
 * @param {string} [gesture]
 */
export function go(update, gesture) {
  const next = href(update);
  if (next === href({})) return;
  if (gesture && gesture === lastGesture) history.replaceState(null, "", next);
  else history.pushState(null, "", next);
  lastGesture = gesture;
  for (const listener of listeners) listener();
}

/**
 * Calls listener now, and whenever the state changes.
 * @param {() => void} listener
 */
export function watch(listener) {
  listeners.push(listener);
  addEventListener("hashchange", () => {
    lastGesture = undefined;
    listener();
  });
  listener();
}
