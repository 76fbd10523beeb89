// The token that is explained, and the one that it is set against.
// The address holds each as text, or as id:198, as the command line does.

import { get, go } from "../address.js";
import { call, calling } from "../api.js";
import { h } from "../dom.js";
import { signed, spelled, unescaped } from "../format.js";
import { live } from "../live.js";
import { bindText, field, note, row, token } from "../widgets.js";
import { query, textAsked } from "./box.js";

/** @typedef {import("../types.js").Target} Target */

const entries = /** @type {const} */ (["token", "versus"]);
const resets = { node: null, root: null };

/**
 * How the address names a token. Part of a character has no text of its own, so it goes by its id.
 * @param {import("../types.js").Token} token
 */
export function named({ token, token_id }) {
  const text = spelled(token);
  return unescaped(text) === token && !/\ufffd|^id:./.test(token) ? text : `id:${token_id}`;
}

/**
 * The part of a request that names the two tokens.
 * @returns {Target}
 */
export const target = () =>
  Object.fromEntries(entries.map((entry) => [entry, unescaped(get(entry) ?? "") || undefined]));

/**
 * The entries of a target that are text, and not an id.
 * @param {Target} target
 */
const written = (target) => entries.filter((entry) => target[entry] && !/^id:./.test(target[entry]));

/**
 * @param {string} text
 * @param {AbortSignal} signal
 */
async function pieces(text, signal) {
  const { tokens, start } = await call("tokens", { prompt: text }, signal);
  return tokens.slice(Number(start));
}

/**
 * Calls a verb that explains a token. Text that is several tokens is refused in the page's own spelling.
 * @template {"attribute" | "graph"} Verb
 * @param {Verb} verb
 */
export const explaining =
  (verb) => async (/** @type {import("../types.js").Request<Verb>} */ request, /** @type {AbortSignal} */ signal) => {
    for (const text of written(request).flatMap((entry) => request[entry] ?? [])) {
      const parts = (await pieces(text, signal)).map(({ token }) => spelled(token));
      if (parts.length > 1)
        throw new Error(`“${spelled(text)}” is ${parts.length} tokens: ${parts.join(" + ")}. Choose one.`);
    }
    return calling(verb)(request, signal);
  };

/**
 * What is explained, in the same words in every view: how far a token's logit is above another's, or the average.
 * @param {{token: string, versus?: string, cap?: number}} result
 * @param {number} lead
 */
export const standing = ({ token: text, versus, cap }, lead) => [
  "The logit of ",
  token(text),
  " minus that of ",
  versus ? token(versus) : "the average token",
  " is ",
  h("b", { class: "logit" }, signed(lead)),
  cap ? `, before the soft cap of ${cap}` : "",
];

/**
 * Offers the token that a typed word starts with in running text, where it has a space in front.
 * @param {Target & import("../types.js").Query} request
 * @param {AbortSignal} signal
 */
async function offers(request, signal) {
  const words = written(request).filter((entry) => /^\p{L}/u.test(request[entry] ?? ""));
  if (!words.length || /(^|\s)$/.test(await textAsked(request, signal))) return [];
  const buttons = words.map(async (entry) => {
    const [first] = await pieces(` ${request[entry]}`, signal);
    const onclick = () => go({ ...resets, [entry]: named(first) });
    return first.token.trim() ? [h("button", { class: "small", onclick }, token(first.token))] : [];
  });
  return (await Promise.all(buttons)).flat();
}

/** @param {import("../types.js").Model} model */
export function targetFields(model) {
  const inputs = ["the likeliest", "the average"].map((placeholder) => h("input", { class: "short", placeholder }));
  const syncs = entries.map((entry, i) => bindText(inputs[i], entry, { resets }));
  const hint = live(
    "",
    (/** @type {Parameters<typeof offers>[0]} */ request, signal) => offers(request, signal).catch(() => []),
    (buttons) =>
      buttons.length > 0 &&
      note("A new word starts with a space. Did you mean ", buttons[0], buttons[1] && [" and ", buttons[1]], "?"),
  );
  hint.element.classList.add("hint");

  function sync() {
    for (const sync of syncs) sync();
    if (!model.characters) hint.show({ ...query(model), ...target() });
  }

  const element = row(field("Explain the token", inputs[0]), field("against", inputs[1]), hint.element);
  return { element, sync, stop: hint.stop };
}
