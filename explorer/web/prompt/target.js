// The token that is explained, and the one that it is set against. The address holds each as text, or as id:198, as the command line does.

import { get } from "../address.js";
import { h } from "../dom.js";
import { spelled, unescaped } from "../format.js";
import { bindText, field, row, token } from "../widgets.js";

/**
 * How the address names a token. Part of a character has no text of its own, so it goes by its id.
 * @param {import("../types.js").Token} token
 */
export function named({ token, token_id }) {
  const text = spelled(token);
  return unescaped(text) === token && !/\ufffd|^id:\d+$/.test(token) ? text : `id:${token_id}`;
}

/** @param {"token" | "versus"} entry */
function chosen(entry) {
  const typed = get(entry);
  if (!typed) return {};
  return /^id:\d+$/.test(typed)
    ? { [`${entry}_id`]: Number(typed.slice("id:".length)) }
    : { [entry]: unescaped(typed) };
}

/** The part of a request that names the two tokens. */
export const target = () => ({ ...chosen("token"), ...chosen("versus") });

/** @param {{token: string, versus?: string}} result */
export const subject = ({ token: text, versus }) =>
  [token(text), Boolean(versus) && [" against ", token(versus ?? "")]].flat();

export function targetFields() {
  const resets = { node: null, root: null };
  const inputs = ["the likeliest", "the average"].map((placeholder) => h("input", { class: "short", placeholder }));
  const syncs = [bindText(inputs[0], "token", { resets }), bindText(inputs[1], "versus", { resets })];
  const element = row(field("Explain the token", inputs[0]), field("against", inputs[1]));
  return { element, sync: () => syncs.forEach((sync) => sync()) };
}
