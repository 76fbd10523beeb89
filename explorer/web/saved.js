// The page that `yatbox contexts --html` saves: the explorer's cards and search, on data that the file holds.

import { watch } from "./address.js";
import { fill, h } from "./dom.js";
import { count } from "./format.js";
import { browser } from "./slots/browser.js";
import { effect, fullCard, section } from "./slots/card.js";
import { drawer } from "./slots/drawer.js";
import { find } from "./slots/search.js";
import { themeButton } from "./theme.js";
import { empty, note } from "./widgets.js";

/** @type {{model: string, corpus: string, layer: number, tokens: number, slots: import("./types.js").Card[]}} */
const saved = JSON.parse(document.getElementById("data")?.textContent ?? "");
saved.slots.sort((a, b) => a.slot - b.slot);

const about = note(`The corpus is ${saved.corpus}: ${count(saved.tokens)} tokens.`);
const slots = browser([saved.layer], async (search) => find(saved.slots, search), about);
const cards = drawer((layer, slot) => {
  const card = saved.slots.find((card) => card.layer === layer && card.slot === slot);
  if (!card) return empty("This page does not hold that slot.");
  return [fullCard(card), Boolean(card.loss_tokens) && section("What it is worth", effect(card))];
});

const title = h("p", { class: "about" }, `Layer ${saved.layer} of `, h("b", {}, saved.model));
const header = h("header", { class: "top" }, h("div", {}, h("h1", {}, "yatbox"), title, themeButton()));
fill(document.body, header, h("main", {}, slots.element), cards.element);
watch(() => {
  slots.update();
  cards.update();
});
