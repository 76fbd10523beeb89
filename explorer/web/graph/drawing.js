// Draws a graph: its strongest edges, or all those of the selected node.

import { go } from "../address.js";
import { roving, svg } from "../dom.js";
import { signed, spelled } from "../format.js";

/** @typedef {import("../types.js").Graph} Graph */
/** @typedef {import("../types.js").GraphNode} GraphNode */

const overview = 90; // edges
const margin = 64; // pixels, for the layers' names
const [letter, line] = [7.3, 24]; // pixels

/**
 * Text cut to a place's width, which counts two letters of margin.
 * @param {string} text
 * @param {{width: number}} place
 */
function fitted(text, { width }) {
  const [letters, room] = [[...text], Math.floor(width) - 2];
  return letters.length > room && room > 0
    ? `${letters.slice(0, room - 1).join("")}…`
    : letters.slice(0, room).join("");
}

/**
 * @param {Graph} graph
 * @param {GraphNode} node
 */
function labelOf({ versus }, { kind, token, writes }) {
  if (kind === "logit" && versus) return `${spelled(token)} − ${spelled(versus)}`;
  return spelled(writes?.[0].token ?? token);
}

/**
 * The server's layout in pixels, with the input at the bottom. It spreads over any spare width.
 * @param {Graph} graph
 * @param {number} available
 */
function inPixels(graph, available) {
  const { layout, nodes, tokens } = graph;
  const across = Math.max(letter, available / layout.width);
  const padding = Math.max(layout.bands.length > 20 ? 1 : 5, (440 / layout.bands.length - line) / 2 - 10);
  const height = layout.lines * line + 2 * padding * layout.bands.length + line / 2;
  const bands = layout.bands.map(({ layer, first, lines }, below) => {
    const tall = lines * line + 2 * padding;
    return { layer, top: height - first * line - 2 * padding * below - tall, height: tall };
  });
  const placed = layout.places.map((place, i) => {
    const below = bands.findIndex(({ layer }) => layer === nodes[i].layer);
    const y = height - (place.line + 0.5) * line - (2 * below + 1) * padding;
    const label = fitted(labelOf(graph, nodes[i]), place);
    return { node: nodes[i], label, width: place.width * letter - 5, x: place.x * across, y };
  });
  const columns = layout.columns.map((column, i) => ({
    x: column.x * across,
    label: fitted(spelled(tokens[i].token), column),
  }));
  return { placed, columns, bands: bands.reverse(), width: layout.width * across, height };
}

/** @param {GraphNode} node */
function nodeName({ kind, layer, slot, token, position }) {
  if (kind === "logit") return `the answer ${spelled(token)}`;
  return `${kind === "slot" ? `slot ${layer}:${slot} on` : "the token"} ${spelled(token)} at ${position}`;
}

/**
 * The edges to draw, each with a strength from 0 to 1.
 * @param {Graph} graph
 * @param {GraphNode | undefined} selected
 */
function shownEdges({ nodes, edges }, selected) {
  const into = Map.groupBy(edges, (edge) => edge.target);
  const strongest = Math.max(...nodes.slice(1).map(({ score }) => Math.abs(score)));
  // An edge matters by its share of what enters a node, times how much that node matters.
  const weighed = nodes.flatMap((node, rank) => {
    const entering = into.get(node.id) ?? [];
    const largest = Math.max(...entering.map(({ weight }) => Math.abs(weight)));
    const matters = rank === 0 || node === selected ? strongest : Math.abs(node.score);
    return entering.map((edge) => ({ edge, strength: (Math.abs(edge.weight) / largest) * (matters / strongest) || 0 }));
  });
  if (selected) return weighed.filter(({ edge }) => edge.source === selected.id || edge.target === selected.id);
  return weighed.sort((a, b) => b.strength - a.strength).slice(0, overview);
}

/**
 * @param {Graph} graph
 * @param {GraphNode | undefined} selected
 * @param {number} available
 */
export function drawing(graph, selected, available) {
  const { placed, columns, bands, width, height } = inPixels(graph, available - margin);
  const places = new Map(placed.map((place) => [place.node.id, place]));
  const edges = shownEdges(graph, selected);
  const linked = new Set(edges.flatMap(({ edge }) => [edge.source, edge.target]));
  const strongest = Math.abs(graph.nodes[1]?.score) || 1;

  /** @param {number} width */
  const stripes = (width) =>
    bands.map(({ top, height }, i) => i % 2 === 0 && svg("rect", { class: "band", y: top, width, height }));
  const names = bands.map(({ layer, top, height }, i) => {
    const name = layer < 0 ? "input" : i === 0 && graph.nodes[0].kind === "logit" ? "answer" : `layer ${layer}`;
    return svg("text", { x: margin - 8, y: top + height / 2 }, name);
  });
  const input = bands[bands.length - 1];
  const unused = columns
    .filter((_, position) => !graph.nodes.some((node) => node.layer < 0 && node.position === position))
    .map(({ x, label }) => svg("text", { class: "unused", x, y: input.top + input.height / 2 }, label));

  const curves = edges.map(({ edge, strength }) => {
    const [from, to] = [places.get(edge.source), places.get(edge.target)];
    if (!from || !to) return undefined;
    const middle = (from.y + to.y) / 2;
    const d = `M${from.x},${from.y}C${from.x},${middle} ${to.x},${middle} ${to.x},${to.y}`;
    return svg("path", { d, class: `edge ${edge.weight < 0 ? "down" : "up"}`, "--size": Math.min(strength, 1) });
  });

  const marks = placed
    .toSorted((a, b) => a.y - b.y || a.x - b.x)
    .map(({ node, label, width, x, y }) => {
      const size = Math.sqrt(Math.min(Math.abs(node.score) / strongest, 1));
      const select = () => go({ node: node === selected ? null : node.id });
      const role = node === graph.nodes[0] ? "root" : node.score < 0 ? "down" : "up";
      const attributes = {
        class: `node ${role} ${selected && node !== selected && !linked.has(node.id) ? "faded" : ""}`,
        transform: `translate(${x},${y})`,
        role: "button",
        "data-key": node.id,
        "aria-pressed": node === selected,
        "--size": size,
        onclick: select,
        onkeydown: (/** @type {KeyboardEvent} */ event) =>
          [" ", "Enter"].includes(event.key) && (event.preventDefault(), select()),
      };
      const shape = label
        ? [
            svg("rect", { x: -width / 2, y: -10, width, height: 20, rx: node.kind === "slot" ? 10 : 3 }),
            svg("text", {}, label),
          ]
        : svg("circle", { r: 5 + 2 * size });
      return svg("g", attributes, svg("title", {}, `${nodeName(node)}, ${signed(node.score)}`), shape);
    });

  return [
    svg("svg", { class: "graph layers", width: margin, height }, stripes(margin), names),
    roving(
      svg(
        "svg",
        { class: "graph", width, height, role: "group", "aria-label": "Nodes" },
        stripes(width),
        unused,
        curves,
        marks,
      ),
    ),
  ];
}
