// The page that `yatbox contexts --html` saves: the explorer's cards, on data that the file holds.

import { watch } from "./address.js";
import { fill, h } from "./dom.js";
import { count } from "./format.js";
import { browser } from "./slots/browser.js";
import { effect, fullCard, section } from "./slots/card.js";
import { drawer } from "./slots/drawer.js";
import { contextsOf, firedOn, holds, sought, writtenBy } from "./slots/search.js";
import { themeButton } from "./theme.js";
import { empty, note } from "./widgets.js";

/** @type {{model: string, corpus: string, layer: number, tokens: number, slots: import("./types.js").Card[]}} */
const saved = JSON.parse(document.getElementById("data")?.textContent ?? "");
saved.slots.sort((a, b) => a.slot - b.slot);

/**
 * With no server to search, the page lists the cards that have something to underline: first those
 * with most such lines, unless they fire on everything, and then those that write the text most strongly.
 * @param {import("./types.js").Search} search
 */
async function filter(search) {
  const [fires, written] = sought(search);
  const kept = saved.slots.flatMap((card) => {
    const lines = contextsOf(card).filter((context) => fires && firedOn(context, fires).size).length;
    const tokens = [...writtenBy(card), ...writtenBy(card, true)].filter(({ token }) => holds(card, token, written));
    const named = (search.layer ?? card.layer) === card.layer && (search.slot ?? card.slot) === card.slot;
    const keys = { match: lines * (1 - card.firing_rate), rate: card.firing_rate, effect: card.divergence };
    const key = /** @type {Record<string, number | undefined>} */ (keys)[search.order] ?? 0;
    const score = (search.order === "match" && tokens[0]?.score) || 0;
    return named && (!search.text || lines || tokens.length) ? [{ card, key, score }] : [];
  });
  kept.sort((a, b) => b.key - a.key || b.score - a.score);
  if (search.reverse) kept.reverse();
  return { total: kept.length, slots: kept.slice(search.offset, search.offset + search.count).map(({ card }) => card) };
}

const about = note(`The corpus is ${saved.corpus}: ${count(saved.tokens)} tokens.`);
const slots = browser([saved.layer], filter, about);
const expertOf = (/** @type {number} */ slot) => saved.slots.find((card) => card.slot === slot)?.expert;
const cards = drawer(expertOf, (layer, slot) => {
  const card = saved.slots.find((card) => card.layer === layer && card.slot === slot);
  if (!card) return { element: empty("This page does not hold that slot.") };
  const worth = Boolean(card.loss_tokens) && section("What it is worth", effect(card));
  return { element: h("div", { class: "stack" }, fullCard(card), worth) };
});

const title = h("p", { class: "about" }, `Layer ${saved.layer} of `, h("b", {}, saved.model));
const header = h("header", { class: "top" }, h("div", {}, h("h1", {}, "yatbox"), title, themeButton()));
fill(document.body, header, h("main", {}, slots.element), cards.element);
watch(() => {
  slots.update();
  cards.update();
});
