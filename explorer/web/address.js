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
/** The history's entry that was last shown. Its age is how many steps back the model's changes were other, or 0. */
let shown = { changes: get("changes"), age: 0 };

/** Each entry keeps its own age, so Undo stays right after Back, Forward and a reload. */
function announce() {
  const changes = get("changes");
  const age = history.state ?? (changes === shown.changes ? shown.age && shown.age + 1 : 1);
  if (history.state === null) history.replaceState(age, "");
  shown = { changes, age };
  for (const listener of listeners) listener();
}

/**
 * Applies an update. Updates in a row that name the same gesture, such as typing, are one step for Back.
 * @param {Update} update
 * @param {string} [gesture]
 */
export function go(update, gesture) {
  const next = href(update);
  if (next === href({})) return;
  if (gesture && gesture === lastGesture) history.replaceState(history.state, "", next);
  else history.pushState(null, "", next);
  lastGesture = gesture;
  announce();
}

export const canUndo = () => shown.age > 0 && shown.age < history.length;

/** Goes Back to before the last change to the model, but stays with the present view and prompt. */
export function undo() {
  const present = entries();
  present.delete("changes");
  const stay = () => {
    announce();
    const others = [...entries().keys()].filter((name) => name !== "changes").map((name) => [name, null]);
    go(Object.fromEntries([...others, ...present]));
  };
  addEventListener("popstate", stay, { once: true });
  history.go(-shown.age);
  shown.age = 0;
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
