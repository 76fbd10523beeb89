// What was typed in a search, and which parts of a card to underline for it. The server does the searching.

import { unescaped } from "../format.js";

/** @typedef {import("../types.js").Card} Card */
/** @typedef {import("../types.js").Context} Context */

/**
 * Reads what was typed. A bare number names a slot, unless the search is in text only. Spaces after text are dropped.
 * @param {string} typed
 * @param {string} within
 * @returns {Pick<import("../types.js").Search, "text" | "layer" | "slot">}
 */
export function parse(typed, within) {
  const [, word, layer, slot] = /^\s*(slot\s*)?(?:(\d{1,9}):)?(\d{1,9})\s*$/i.exec(typed) ?? [];
  if (!slot || (within !== "any" && !word)) return { text: unescaped(typed.replace(/(?<=\S) +$/, "")) };
  return layer ? { layer: Number(layer), slot: Number(slot) } : { slot: Number(slot) };
}

/**
 * The tokens of a context that spell text, in any case, where the slot reaches half of the context's peak.
 * @param {Context} context
 * @param {string} text
 */
export function firedOn({ tokens, activations, at }, text) {
  const lower = tokens.map((token) => token.toLowerCase());
  const owners = lower.flatMap((token, i) => Array.from({ length: token.length }, () => i));
  const [whole, wanted] = [lower.join(""), text.toLowerCase()];
  /** @type {Set<number>} */
  const marked = new Set();
  for (let from = whole.indexOf(wanted); wanted && from >= 0; from = whole.indexOf(wanted, from + 1)) {
    const spelling = owners.slice(from, from + wanted.length);
    if (spelling.some((i) => activations[i] / activations[at] >= 0.5)) spelling.forEach((i) => marked.add(i));
  }
  return marked;
}

/**
 * Whether something that a card writes has the text in it. Words have lost their leading space.
 * @param {Card} card
 * @param {string} token
 * @param {string} text
 */
export function holds({ lens }, token, text) {
  const wanted = lens === "jacobian" && text.trim() ? text.trim() : text;
  return wanted !== "" && token.toLowerCase().includes(wanted.toLowerCase());
}

/**
 * What a slot writes with its card's sign, or with the other. Through the Jacobian lens only the clear words count.
 * @param {Pick<Card, "lens" | "writes" | "words" | "opposite" | "opposite_words">} card
 * @returns {{token: string, score: number}[]}
 */
export function writtenBy(card, opposite = false) {
  const [tokens = [], words = []] = opposite ? [card.opposite, card.opposite_words] : [card.writes, card.words];
  return card.lens === "jacobian" ? words.map((token, i) => ({ token, score: tokens[i].score })) : tokens;
}

/** @param {Card} card */
export const contextsOf = (card) => [...card.contexts, ...(card.opposite_contexts ?? [])];

/**
 * The text to underline in a card's contexts, and in what it writes.
 * @param {import("../types.js").Search} search
 */
export const sought = ({ text = "", within }) => [within === "writes" ? "" : text, within === "fires" ? "" : text];
