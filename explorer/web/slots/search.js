// What a search means, and which parts of a card it matches. The saved page also ranks its cards here,
// as search.go does for the server, and a test holds the two to the same answers.

import { unescaped } from "../format.js";

/** @typedef {import("../types.js").Card} Card */
/** @typedef {import("../types.js").Context} Context */
/** @typedef {import("../types.js").Search} Search */

/**
 * Reads what was typed. A bare number names a slot, unless the search is in text only.
 * @param {string} typed
 * @param {string} within
 * @returns {{text?: string, layer?: number, slot?: number}}
 */
export function parse(typed, within) {
  const [, word, layer, slot] = /^\s*(slot\s*)?(?:(\d{1,9}):)?(\d{1,9})\s*$/i.exec(typed) ?? [];
  if (!slot || (within !== "any" && !word)) return { text: unescaped(typed) };
  return layer ? { layer: Number(layer), slot: Number(slot) } : { slot: Number(slot) };
}

/**
 * The tokens of a context that spell text, in any case, where the slot reaches half of the context's peak.
 * @param {Context} context
 * @param {string} text
 * @param {boolean} [asWord] Whether to pass over the text where it is part of a longer word.
 */
export function firedOn({ tokens, activations, at }, text, asWord) {
  const lower = tokens.map((token) => token.toLowerCase());
  const owners = lower.flatMap((token, i) => Array.from({ length: token.length }, () => i));
  const [whole, wanted] = [lower.join(""), text.toLowerCase()];
  /** @type {Set<number>} */
  const marked = new Set();
  /** @param {number} place */
  const withinWord = (place) => /[a-z]{2}/.test(whole.charAt(place - 1) + whole.charAt(place));
  for (let from = whole.indexOf(wanted); wanted && from >= 0; from = whole.indexOf(wanted, from + 1)) {
    if (asWord && (withinWord(from) || withinWord(from + wanted.length))) continue;
    const spelling = owners.slice(from, from + wanted.length);
    if (spelling.some((i) => activations[i] / activations[at] >= 0.5)) spelling.forEach((i) => marked.add(i));
  }
  return marked;
}

/**
 * @param {string} token
 * @param {string} text
 */
export const holds = (token, text) => text !== "" && token.toLowerCase().includes(text.toLowerCase());

/** @param {string} text */
const bare = (text) => text.toLowerCase().replace(/^ +| +$/g, "");

/**
 * How well a card matches, as numbers to compare in turn, or undefined if it does not.
 * @param {Card} card
 * @param {Search} search
 */
function match(card, { text, within }) {
  if (!text) return [0];
  const contexts = within === "writes" ? [] : [...card.contexts, ...(card.opposite_contexts ?? [])];
  /** @param {Context} context */
  const size = ({ activations, at }) => Math.abs(Math.fround(activations[at]));
  const [firedOnWord, fired] = [true, false].map((asWord) =>
    contexts
      .filter((context) => firedOn(context, text, asWord).size > 0)
      .reduce((sum, context) => sum + size(context) / size(contexts[0]), 0),
  );
  const tokens = within === "fires" ? [] : [...card.writes, ...(card.opposite ?? [])];
  const written = tokens.filter(({ token }) => holds(token, text));
  const whole = written.filter(({ token }) => bare(token) === bare(text));
  if (!fired && !written.length) return undefined;
  const scores = (whole.length ? whole : written).map(({ score }) => score);
  return [firedOnWord, Math.sign(whole.length), fired, Math.max(0, ...scores)];
}

/**
 * Searches cards that are in the order of their numbers.
 * @param {Card[]} cards
 * @param {Search} search
 * @returns {import("../types.js").Found}
 */
export function find(cards, search) {
  const direction = search.reverse ? -1 : 1;
  const ranked = cards.flatMap((card, place) => {
    const named = (search.layer ?? card.layer) === card.layer && (search.slot ?? card.slot) === card.slot;
    const best = named && match(card, search);
    if (!best || (search.order === "effect" && !card.loss_tokens)) return [];
    const keys = { match: best, rate: [card.firing_rate], effect: [card.divergence ?? 0] }[search.order] ?? [];
    return [{ card, keys: [...keys, -place] }];
  });
  ranked.sort((a, b) => direction * (b.keys.map((key, i) => key - a.keys[i]).find(Boolean) ?? 0));
  const page = ranked.slice(search.offset, search.offset + search.count);
  return { total: ranked.length, slots: page.map(({ card }) => card) };
}
