// One node of a graph: what feeds it, and what it feeds.

import { go } from "../address.js";
import { h } from "../dom.js";
import { fixed, inExpert, signed } from "../format.js";
import { standing } from "../prompt/target.js";
import { label, link, note, row, signedBars, slotLink, token } from "../widgets.js";
import { groupLink, groupList } from "./group.js";

/** @typedef {import("../types.js").Graph} Graph */
/** @typedef {import("../types.js").GraphNode} GraphNode */
/** @typedef {import("../types.js").Edge} Edge */

const listed = 8;

/** @param {GraphNode} node What a transcoder writes beside its slots has a name; other nodes have none here. */
const leftover = ({ kind, layer }) => (kind === "skip" || kind === "error" ? `${kind} of layer ${layer}` : undefined);

/**
 * @param {Graph} graph
 * @param {Edge[]} edges
 * @param {"source" | "target"} end
 */
function neighbours({ nodes, taught }, edges, end) {
  // A taught slot is on or off, so it counts as 1. What drives a slot further below zero counts for it.
  const unit = (/** @type {string} */ id) => {
    const { kind, activation = 1 } = nodes.find((node) => node.id === id) ?? {};
    if (taught?.includes(id)) return activation || 1;
    return kind === "slot" && activation < 0 ? -1 : 1;
  };
  const scaled = edges.map((edge) => ({ ...edge, value: edge.weight / unit(edge.target) }));
  const largest = scaled.sort((a, b) => Math.abs(b.value) - Math.abs(a.value)).slice(0, listed);
  return largest.flatMap((edge) => {
    const node = nodes.find(({ id }) => id === edge[end]);
    if (!node) return [];
    const plain = leftover(node) ?? (node.kind === "logit" ? "answer" : "input");
    const name = node.kind === "slot" ? `slot ${node.layer}:${node.slot}${inExpert(node.expert)}` : plain;
    const head = edge.heads?.[0];
    const carried =
      head &&
      Math.abs(head.weight) > Math.abs(edge.direct) &&
      h("small", { class: "via" }, `by head ${head.layer}.${head.head}`);
    return [
      {
        label: [
          link({ node: node.id }, { "data-key": node.id }, name),
          node.kind === "slot" ? " on " : " ",
          token(node.token),
          carried,
          node.kind === "slot" && h("small", { class: "gloss" }, label(node.label)),
        ],
        value: edge.value,
      },
    ];
  });
}

/**
 * @param {Graph} graph
 * @param {GraphNode} node
 * @param {boolean} grouped Whether the groups are drawn, and not the slots.
 */
export function nodeDetail(graph, node, grouped) {
  const { kind, layer, slot, position } = node;
  const taught = graph.taught?.includes(node.id);
  const activation = taught ? 1 : node.activation;
  const belowZero = kind === "slot" && activation < 0;
  const isRoot = node === graph.nodes[0];
  const feeding = neighbours(
    graph,
    graph.edges.filter(({ target }) => target === node.id),
    "source",
  );
  const fed = neighbours(
    graph,
    graph.edges.filter(({ source }) => source === node.id),
    "target",
  );
  const rest = {
    label: "all else",
    value: (belowZero ? -activation : activation) - feeding.reduce((sum, { value }) => sum + value, 0),
  };
  const expand = () => go({ root: `${layer}:${slot}:${position}`, node: null });
  const group = graph.groups.find(({ nodes }) => nodes.includes(node.id));
  const about = [
    group && h("p", {}, "In the group ", groupLink(graph, group)),
    h(
      "h3",
      { tabindex: -1, "data-key": node.id },
      kind === "slot"
        ? [slotLink(layer, slot, node.activation), " on "]
        : kind === "logit"
          ? graph.versus
            ? "The difference "
            : "The answer "
          : `The ${leftover(node) ?? "input"} `,
      token(node.token),
      kind === "logit" && Boolean(graph.versus) && [" − ", token(graph.versus ?? "")],
      kind !== "logit" && ` at position ${position}`,
    ),
    kind === "slot" && !taught && h("p", { class: "reading" }, label(node.label)),
    note(
      taught && "It holds something that was taught, and fires here, which counts as 1. ",
      kind === "slot" &&
        !taught &&
        `Its activation is ${fixed(activation)}, against ${fixed(node.mean)} on ordinary text. `,
      kind === "logit" && [...standing({ ...graph, token: node.token }, activation), ". "],
      isRoot
        ? `Click any ${grouped && graph.groups.length ? "group to open it" : "node to follow its links"}.`
        : `By all paths it adds about ${signed(node.score)} to the top node.`,
    ),
  ];
  if (isRoot && grouped && graph.groups.length) return [about, ...groupList(graph)];
  return [
    about,
    kind === "slot" && !isRoot && !taught && row(h("button", { onclick: expand }, "Expand: why did it fire?")),
    (kind === "slot" || kind === "logit") && [
      h("h3", {}, "What feeds it"),
      signedBars("What feeds it", [...feeding, rest]),
      note(
        belowZero
          ? "It fires below zero, so whatever drives it down counts for it. These add up to its activation's size."
          : `These add up to ${kind === "slot" ? "its activation" : "that number"}.`,
      ),
    ],
    fed.length > 0 && [
      h("h3", {}, "What it feeds"),
      signedBars("What it feeds", fed),
      note("What it adds to each, directly."),
    ],
  ];
}
