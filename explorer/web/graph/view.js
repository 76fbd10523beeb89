// The graph view: the paths from the prompt's tokens, through slots, to an answer or to one slot.

import { get } from "../address.js";
import { h } from "../dom.js";
import { fixed, percent } from "../format.js";
import { live } from "../live.js";
import { query } from "../prompt/box.js";
import { explaining, standing, target, targetFields } from "../prompt/target.js";
import { key, link, menu, panel, slotLink, token } from "../widgets.js";
import { drawing } from "./drawing.js";
import { nodeDetail } from "./node.js";

/** @typedef {import("../types.js").Graph} Graph */

/** @param {Graph} graph */
function summary(graph) {
  const { nodes, explained, check } = graph;
  const [{ kind, layer, slot, activation, token: answer }] = nodes;
  const shown = (/** @type {number} */ value) => h("b", {}, kind === "logit" ? percent(value) : fixed(value));
  return h(
    "p",
    {},
    kind === "logit"
      ? [...standing({ ...graph, token: answer }, activation), ". The probability of ", token(answer), " is "]
      : [slotLink(layer, slot), " has the activation "],
    shown(check.before),
    `. Run again with the ${check.removed} strongest slots held at their averages, it is `,
    shown(check.after),
    ", and with as many random ones ",
    shown(check.random),
    `. The lines trace ${percent(explained)} of it all the way to the input; the rest goes through slots and links too small to show. `,
    kind !== "logit" && link({ root: null, node: null }, {}, "Back to the answer"),
  );
}

/** @returns {Pick<import("../types.js").Request<"graph">, "token" | "versus" | "slot">} */
function root() {
  const [, layer, slot, position] = (/^(\d+):(\d+):(\d+)$/.exec(get("root") ?? "") ?? []).map(Number);
  return slot === undefined ? target() : { slot: { layer, slot, position } };
}

/** @param {import("../types.js").Model} model */
export function graphView(model) {
  const fields = targetFields(model);
  const size = menu(
    "Nodes",
    "nodes",
    [30, 60, 150, 300].map((n) => [n, `${n}`]),
    { initial: 60, resets: { node: null } },
  );
  fields.element.lastChild?.before(size.element);
  let canvas = h("div");
  /** @type {Graph | undefined} */
  let drawn;

  /** @param {Graph} graph */
  function draw(graph) {
    const selected = graph.nodes.find(({ id }) => id === get("node"));
    const whole = shown.element.clientWidth;
    const side = matchMedia("(width < 62rem)").matches
      ? 0
      : 24.5 * parseFloat(getComputedStyle(document.body).fontSize);
    // The answer is at the right, which a narrow window should show first.
    const scrolled = graph === drawn ? canvas.scrollLeft : Number.MAX_SAFE_INTEGER;
    drawn = graph;
    canvas = h("div", { class: "scroll canvas" }, drawing(graph, selected, whole - side - 2));
    queueMicrotask(() => {
      canvas.scrollLeft = Math.min(scrolled, canvas.scrollWidth);
      canvas.querySelector('[aria-pressed="true"]')?.scrollIntoView({ block: "nearest", inline: "nearest" });
    });
    return [
      summary(graph),
      h(
        "div",
        { class: "columns narrow-last" },
        canvas,
        h("aside", { class: "node-detail", "aria-label": "Node" }, ...nodeDetail(graph, selected ?? graph.nodes[0])),
      ),
    ];
  }

  const shown = live("Tracing the graph", explaining("graph"), draw, ["node"]);
  const explanation = [
    "Read it from the bottom up: the prompt's tokens, the slots that they fire in each layer, and the answer. A deeper node does more ",
    key("up", "for"),
    " or ",
    key("down", "against"),
    " the answer, and the strongest are labelled with the token that they push up most, which may be nonsense. A thicker line does more to ",
    key("up", "raise"),
    " or ",
    key("down", "lower"),
    " the node above it. Only the strongest lines are drawn until you pick a node.",
  ];

  function update() {
    fields.sync();
    size.sync();
    shown.show({ ...query(model), ...root(), nodes: Number(size.value()) });
  }

  // The drawing fills the width, which changes when a phone is turned, and is 0 while another view shows.
  let width = 0;
  new ResizeObserver(() => {
    if ([0, width].includes(shown.element.clientWidth)) return;
    [width, drawn] = [shown.element.clientWidth, undefined];
    requestAnimationFrame(shown.redraw);
  }).observe(shown.element);

  return {
    element: panel("The graph behind the answer", explanation, fields.element, shown.element),
    update,
    stop: () => [shown, fields].forEach((part) => part.stop()),
  };
}
