// The graph view: the paths from the prompt's tokens, through groups of slots, to an answer or to one slot.

import { get } from "../address.js";
import { h } from "../dom.js";
import { percent } from "../format.js";
import { live } from "../live.js";
import { query } from "../prompt/box.js";
import { explaining, standing, target, targetFields } from "../prompt/target.js";
import { key, link, menu, panel, slotLink, token } from "../widgets.js";
import { drawing } from "./drawing.js";
import { groupDetail, holding, outcome } from "./group.js";
import { nodeDetail } from "./node.js";

/** @typedef {import("../types.js").Graph} Graph */

/** @param {Graph} graph */
function summary(graph) {
  const { nodes, explained, check, expert } = graph;
  const [{ kind, layer, slot, activation, token: answer }] = nodes;
  const shown = (/** @type {number} */ value) => h("b", {}, outcome(graph, value));
  return h(
    "p",
    {},
    kind === "logit"
      ? [...standing({ ...graph, token: answer }, activation), ". The probability of ", token(answer), " is "]
      : [slotLink(layer, slot, activation), " has the activation "],
    shown(check.before),
    check.removed > 0
      ? [
          `. Run again with the ${check.removed === 1 ? "strongest slot held at its mean" : `${check.removed} strongest slots held at their means`}, it is `,
          shown(check.after),
          ", and with as many random ones ",
          shown(check.random),
        ]
      : graph.groups.length === 0 && ". No other slot feeds it",
    `. The graph traces ${percent(explained)} of it all the way to the input`,
    explained < 0.9995 ? "; the rest goes through slots and links too small to show. " : ". ",
    !!graph.past && `The first ${graph.past} tokens are a fixed past, and are not traced. `,
    graph.groups.length > 0 && [
      "Slots with no clear words have ",
      h("b", {}, percent(graph.unclear)),
      " of all the scores. ",
    ],
    expert && [
      `Expert ${expert.expert} of layer ${expert.layer}, on `,
      token(graph.tokens[expert.position].token),
      ", does most. With it switched off there, the result is ",
      shown(expert.off),
      expert.others.length > 0 && [
        ", and with another of that token's experts off ",
        shown(expert.others.reduce((sum, other) => sum + other) / expert.others.length),
      ],
      ". ",
    ],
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
    "Slots traced",
    "nodes",
    [30, 60, 150, 300].map((n) => [n, `${n}`]),
    { initial: 150, resets: { node: null } },
  );
  const detail = menu("Draw", "draw", [
    ["groups", "a dozen groups"],
    ["slots", "every slot"],
  ]);
  fields.element.lastChild?.before(detail.element, size.element);
  let canvas = h("div");
  /** @type {Graph | undefined} */
  let drawn;

  /** @type {(ReturnType<typeof holding> & {graph: Graph}) | undefined} */
  let held;

  /**
   * @param {Graph} graph
   * @param {import("../types.js").Request<"graph">} request
   */
  function draw(graph, request) {
    if (held?.graph !== graph) {
      held?.stop();
      held = { graph, ...holding(request) };
    }
    const [chosen, grouped] = [get("node"), detail.value() === "groups"];
    const group = graph.groups.find(({ id }) => id === chosen);
    const opened = group
      ? groupDetail(graph, group, held.of(group))
      : nodeDetail(graph, graph.nodes.find(({ id }) => id === chosen) ?? graph.nodes[0], grouped);
    const whole = shown.element.clientWidth;
    const side = matchMedia("(width < 62rem)").matches
      ? 0
      : 24.5 * parseFloat(getComputedStyle(document.body).fontSize);
    // The answer is at the right, which a narrow window should show first.
    const scrolled = graph === drawn ? canvas.scrollLeft : Number.MAX_SAFE_INTEGER;
    drawn = graph;
    canvas = h("div", { class: "scroll canvas" }, drawing(graph, grouped, chosen, whole - side - 2));
    const hint = h("p", { class: "note scroll-hint", hidden: true }, "← The graph scrolls sideways. →");
    queueMicrotask(() => {
      hint.hidden = canvas.scrollWidth <= canvas.clientWidth + 1;
      canvas.scrollLeft = Math.min(scrolled, canvas.scrollWidth);
      canvas.querySelector('[aria-pressed="true"]')?.scrollIntoView({ block: "nearest", inline: "nearest" });
    });
    return [
      summary(graph),
      h(
        "div",
        { class: "columns narrow-last" },
        h("div", { class: "picture" }, hint, canvas),
        h("aside", { class: "node-detail", "aria-label": "Node" }, ...opened),
      ),
    ];
  }

  const shown = live("Tracing the graph", explaining("graph"), draw, ["node", "draw", "names"]);
  const explanation = [
    "Read it from the bottom up: the prompt's tokens, the slots that fire above each, and the top node. Slots that ",
    "write alike form a group, which is drawn at its middle layer with the words that it writes, or with “?” if none ",
    "are clear. A deeper node or a thicker line does more ",
    key("up", "for"),
    " or ",
    key("down", "against"),
    " the top node. Only the strongest lines are drawn until you pick a node.",
  ];

  function update() {
    fields.sync();
    size.sync();
    detail.sync();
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
