// Users' names for groups. The address holds each under its graph's mark, as other graphs have groups with the same ids.

import { get, go } from "../address.js";

/** @typedef {import("../types.js").Graph} Graph */

export const longestName = 60;
const names = () => new URLSearchParams(get("names") ?? "");

/**
 * A group's id, after a hash (FNV-1a) of the prompt and of what is explained.
 * @param {Graph} graph
 * @param {string} id
 */
function keyOf({ tokens, nodes: [root], versus_id }, id) {
  const about = [tokens.map(({ token_id }) => token_id), root.id, root.token_id, versus_id].join(" ");
  const hash = [...about].reduce((sum, char) => Math.imul(sum ^ char.charCodeAt(0), 16777619), 2166136261);
  return `${(hash >>> 0).toString(36)}.${id}`;
}

/**
 * @param {Graph} graph
 * @param {string} id
 */
export const nameOf = (graph, id) => names().get(keyOf(graph, id))?.slice(0, longestName) || undefined;

/**
 * @param {Graph} graph
 * @param {string} id
 * @param {string} name An empty one brings the label back.
 */
export function rename(graph, id, name) {
  const all = names();
  if (name) all.set(keyOf(graph, id), name);
  else all.delete(keyOf(graph, id));
  go({ names: String(all) || null });
}
