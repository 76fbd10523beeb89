// Which experts each token took, in a mixture of experts.

import { getNumber } from "../address.js";
import { calling } from "../api.js";
import { h } from "../dom.js";
import { listed, percent, visible } from "../format.js";
import { live } from "../live.js";
import { key, link, menu, note, panel, row, shareBar, token } from "../widgets.js";
import { query } from "./box.js";

/** @typedef {import("../types.js").Model} Model */

/**
 * The expert that has a slot, if any does.
 * @param {Model} model
 * @param {number} slot
 */
export const expertOf = ({ config: { routing, slots } }, slot) =>
  routing && slot < slots ? Math.floor(slot / (slots / routing.experts)) : undefined;

/** @param {import("../types.js").Result<"experts">} routes */
function table({ tokens, layers: [{ layer, chosen }] }) {
  const rows = chosen.map((choices, position) => {
    const cells = choices.map(({ expert, weight }) => {
      const picked = expert === getNumber("expert");
      const title = `expert ${expert} of layer ${layer}, with a weight of ${percent(weight)}`;
      return h(
        "td",
        { class: `tint share ${picked ? "picked" : ""}`, "--size": weight },
        link({ expert: picked ? null : expert }, { title, "data-key": `${position} ${expert}` }, `${expert}`),
      );
    });
    return h("tr", {}, h("th", { scope: "row" }, token(tokens[position].token)), cells);
  });
  const all = h("table", { class: "experts" }, h("tbody", {}, rows));
  return h("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": "Experts by token" }, all);
}

/** @param {import("../types.js").Result<"read">} reading */
function inWords({ experts = [] }) {
  return experts.flatMap(({ layer, expert, chosen, fires = [], words = [], passages }) => [
    h(
      "p",
      {},
      h("b", {}, `Expert ${expert} of layer ${layer}`),
      ` is taken by ${percent(chosen)} of a sample text's tokens. `,
      fires.length > 0 && ["It is the first choice of ", h("bdi", {}, listed(fires)), ". "],
      "On average it writes ",
      h("bdi", {}, listed(words) || "nothing clear"),
      ".",
    ),
    h(
      "ol",
      { class: "bars", "aria-label": "Where it weighs most" },
      passages.map(({ before, token: text, weight }) =>
        h("li", {}, h("span", {}, h("bdi", {}, visible(before)), token(text)), shareBar(weight)),
      ),
    ),
  ]);
}

/** @param {Model} model */
export function expertsPanel(model) {
  const layer = menu(
    "Layer of experts",
    "routed",
    model.slots.map((_, i) => [i, `${i}`]),
    { initial: model.slots.length >> 1, resets: { expert: null } },
  );
  const routes = live("Reading the router", calling("experts"), table, ["expert"]);
  const reading = live("Reading the expert", calling("read"), inWords);
  const hint = note("Click an expert's number to mark its other tokens, and to read it in words.");
  const explanation = [
    "An expert is a block of slots, and each token takes only a few. " +
      "Each row has a token's experts, the heaviest first, and deeper ",
    key("share", "green"),
    " is more weight.",
  ];

  function update() {
    layer.sync();
    const [asked, expert] = [query(model), getNumber("expert")];
    routes.show({ ...asked, layer: Number(layer.value()) });
    hint.hidden = expert !== undefined;
    reading.element.hidden = expert === undefined;
    if (expert === undefined) reading.stop();
    else reading.show({ layer: Number(layer.value()), experts: [expert], changes: asked.changes });
  }

  const element = panel("Experts", explanation, row(layer.element), routes.element, hint, reading.element);
  return { element, update, stop: () => [routes, reading].forEach((part) => part.stop()) };
}
