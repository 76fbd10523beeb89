// Browses and searches cards, wherever they come from: the server, or a saved page's own data.

import { get, getNumber } from "../address.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { live } from "../live.js";
import { bindText, empty, field, link, menu, note, panel } from "../widgets.js";
import { briefCard, contextsKey } from "./card.js";
import { parse } from "./search.js";

/** @typedef {import("../types.js").Search} Search */
/** @typedef {import("../types.js").Found} Found */

const pageSize = 24;
const resets = { page: null };

/** @param {Search} search */
function nothingFound({ slot, order }) {
  if (slot !== undefined) return "There is no slot with that number here.";
  if (order === "effect") return "No matching slot has had its effect measured yet.";
  return "No slot matches. Try one common word, or a part of one.";
}

/**
 * @param {Found} found
 * @param {Search} search
 */
function results({ total, slots }, search) {
  if (!total) return empty(nothingFound(search));
  const last = Math.ceil(total / pageSize);
  const page = Math.min(search.offset / pageSize + 1, last);
  /** @type {(to: number, label: string) => HTMLElement} */
  const turn = (to, label) => link({ page: to }, { onclick: () => scrollTo(0, 0), "data-key": label }, label);
  const steps = () =>
    h("span", { class: "row" }, page > 1 && turn(page - 1, "Previous"), page < last && turn(page + 1, "Next"));
  const summary = `${count(total)} ${total === 1 ? "slot" : "slots"}${last > 1 ? `, page ${page} of ${count(last)}` : ""}`;
  return [
    h("div", { class: "pages" }, h("p", { role: "status" }, summary), steps()),
    h("div", { class: "cards" }, ...slots.map((card) => briefCard(card, search))),
    h("div", { class: "pages" }, h("span"), steps()),
  ];
}

/**
 * @param {number[]} layers
 * @param {(search: Search, signal: AbortSignal) => Promise<Found>} find
 * @param {import("../dom.js").Children} about Says what the corpus is.
 */
export function browser(layers, find, about) {
  const input = h("input", {
    type: "search",
    placeholder: "Text, or a slot's number. \\n is a newline",
    maxlength: 100,
  });
  const syncInput = bindText(input, "q", { resets });
  const within = menu(
    "In",
    "in",
    [
      ["any", "anything"],
      ["fires", "what fires it"],
      ["writes", "what it writes"],
    ],
    { resets },
  );
  const layer = menu("Layer", "among", [["all", "all"], ...layers.map((l) => /** @type {const} */ ([l, `${l}`]))], {
    resets,
  });
  const order = menu(
    "Order",
    "order",
    [
      ["match", "best match"],
      ["number", "by number"],
      ["effect", "most effect"],
      ["-effect", "least effect"],
      ["rate", "fires most often"],
      ["-rate", "fires least often"],
    ],
    { resets },
  );
  layer.element.hidden = layers.length === 1;

  /**
   * A link may name a page past the end, which then stands for the last.
   * @type {typeof find}
   */
  async function findPage(search, signal) {
    const found = await find(search, signal);
    const lastOffset = pageSize * Math.max(Math.ceil(found.total / pageSize) - 1, 0);
    return found.total > 0 && search.offset > lastOffset ? find({ ...search, offset: lastOffset }, signal) : found;
  }

  const list = live("Searching", findPage, results);
  const controls = panel(
    "Slots",
    [
      "A slot is one neuron of a layer's feed-forward network: it fires on some text, and then writes a push towards ",
      "some next tokens. Slot 2:7 is number 7 of layer 2. Its effect is how far predictions move without it. ",
      "Its label is what it fires on → what it writes, with “?” for a half that is not clear. Click its name for the whole card.",
    ],
    h(
      "div",
      { class: "row search", role: "search" },
      field("Search", input),
      within.element,
      layer.element,
      order.element,
    ),
    note(contextsKey(), " A number beside a written token is the size of its push. Matches are underlined."),
    about,
  );

  function update() {
    for (const sync of [syncInput, within.sync, layer.sync, order.sync]) sync();
    list.show({
      layer: layer.value() === "all" ? undefined : Number(layer.value()),
      ...parse(get("q") ?? "", within.value()),
      within: within.value(),
      order: order.value().replace("-", ""),
      reverse: order.value().startsWith("-"),
      offset: pageSize * Math.max(Math.floor(getNumber("page") ?? 1) - 1, 0),
      count: pageSize,
    });
  }

  return {
    element: h("div", { class: "stack" }, controls, list.element),
    update,
    stop: list.stop,
    refresh: list.refresh,
  };
}
