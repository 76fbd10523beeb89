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

/**
 * The values that the entry "changes" had before its present one, oldest first.
 * Each step of the history keeps its own list, so Undo stays right after Back, Forward and a reload. Undo can't walk
 * the history itself, because a browser keeps only the last 50 steps.
 * @typedef {(string | null)[]} Earlier
 */

/** @type {{changes: string | null, earlier: Earlier}} */
let shown = { changes: get("changes"), earlier: [] };
/** @type {string | undefined} */
let lastGesture;

function announce() {
  const changes = get("changes");
  if (!Array.isArray(history.state))
    history.replaceState(changes === shown.changes ? shown.earlier : [...shown.earlier, shown.changes], "");
  shown = { changes, earlier: history.state };
  for (const listener of listeners) listener();
}

/**
 * Applies an update. Updates in a row that name the same gesture, such as typing, are one step for Back.
 * @param {Update} update
 * @param {string} [gesture]
 */
export function go(update, gesture) {
  if (gesture && gesture === lastGesture) return amend(update);
  if (href(update) === href({})) return;
  history.pushState(null, "", href(update));
  lastGesture = gesture;
  announce();
}

/**
 * Applies an update that is no step of its own for Back, such as one that the user did not ask for.
 * @param {Update} update
 */
export function amend(update) {
  if (href(update) === href({})) return;
  history.replaceState(history.state, "", href(update));
  announce();
}

export const canUndo = () => shown.earlier.length > 0;

/**
 * Takes back the last change to the model, and leaves the view and the prompt as they are.
 * @param {Update} also
 */
export function undo(also) {
  if (!canUndo()) return;
  history.pushState(shown.earlier.slice(0, -1), "", href({ ...also, changes: shown.earlier.at(-1) ?? null }));
  lastGesture = undefined;
  announce();
}

/**
 * Calls listener now, and whenever the state changes.
 * @param {() => void} listener
 */
export function watch(listener) {
  listeners.push(listener);
  addEventListener("hashchange", () => {
    lastGesture = undefined;
    announce();
  });
  announce();
}
