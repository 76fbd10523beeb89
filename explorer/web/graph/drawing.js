// Draws a graph's groups or its slots, with the strongest edges, or all those of what is selected.

import { go } from "../address.js";
import { roving, svg } from "../dom.js";
import { listed, signed, spelled, visible } from "../format.js";
import { nameOf } from "./names.js";

/** @typedef {import("../types.js").Graph} Graph */
/** @typedef {import("../types.js").GraphNode} GraphNode */
/** @typedef {Graph["story"]} Picture The nodes, edges and layout of either the groups or the slots. */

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
 * @param {{width: number}} place
 */
function labelOf(graph, { id, kind, layer, slot, token, words, less, label }, place) {
  const lead = less ? "less " : "";
  if (kind === "group") {
    // The column shows the label's first half, so a node needs only the second.
    const lists = words?.map((_, last) => lead + listed(words.slice(0, last + 1))) ?? [label.split(" → ").at(-1) ?? ""];
    return visible(nameOf(graph, id) ?? lists.findLast((list) => fitted(list, place) === list) ?? lists[0]);
  }
  if (kind === "skip" || kind === "error") return kind;
  if (kind === "slot") return id === graph.nodes[0].id ? `${layer}:${slot}` : words ? lead + spelled(words[0]) : "";
  return kind === "logit" && graph.versus ? `${spelled(token)} − ${spelled(graph.versus)}` : spelled(token);
}

/**
 * The server's layout in pixels, with the input at the bottom. It spreads over any spare width.
 * @param {Graph} graph
 * @param {Picture} picture
 * @param {number} available
 */
function inPixels(graph, { layout, nodes }, available) {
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
    const label = fitted(labelOf(graph, nodes[i], place), place);
    return { node: nodes[i], label, width: place.width * letter - 5, x: place.x * across, y };
  });
  const columns = layout.columns.map((column, i) => ({
    x: column.x * across,
    label: fitted(spelled(graph.tokens[i].token), column),
  }));
  return { placed, columns, bands: bands.reverse(), width: layout.width * across, height };
}

/**
 * @param {Graph} graph
 * @param {GraphNode} node
 */
function nodeName(graph, { id, kind, layer, slot, token, position, label }) {
  const where = `${spelled(token)} at ${position}`;
  if (kind === "group") return `the group “${visible(nameOf(graph, id) ?? label)}” on ${where}`;
  if (kind === "slot") return `slot ${layer}:${slot} “${visible(label)}” on ${where}`;
  if (kind === "skip" || kind === "error") return `the ${kind} of layer ${layer} on ${where}`;
  return kind === "logit" ? `the answer ${spelled(token)}` : `the token ${where}`;
}

/**
 * The edges to draw, each with a strength from 0 to 1 that goes by its effect on the top node.
 * @param {Picture} picture
 * @param {Set<string>} selected
 * @param {boolean} grouped
 */
function shownEdges({ nodes, edges }, selected, grouped) {
  const ranked = edges.toSorted((a, b) => Math.abs(b.effect) - Math.abs(a.effect));
  const overview = new Set(ranked.slice(0, grouped ? 20 : 90));
  // No group is left hanging: each keeps its strongest way in and out.
  for (const end of grouped ? /** @type {const} */ (["source", "target"]) : [])
    for (const { id } of nodes) overview.add(ranked.find((edge) => edge[end] === id) ?? ranked[0]);
  return ranked
    .filter((edge) => (selected.size ? selected.has(edge.source) || selected.has(edge.target) : overview.has(edge)))
    .map((edge) => ({ edge, strength: Math.sqrt(Math.abs(edge.effect / ranked[0].effect)) || 0 }));
}

/**
 * The drawn nodes that stand for an id: its own, or a slot's group, or a group's slots.
 * @param {Graph} graph
 * @param {Picture} picture
 * @param {string | null} id
 */
function standingFor({ groups }, { nodes }, id) {
  const related = groups.flatMap((group) =>
    group.id === id ? group.nodes : group.nodes.includes(id ?? "") ? group.id : [],
  );
  return new Set(nodes.map((node) => node.id).filter((own) => own === id || related.includes(own)));
}

/**
 * @param {Graph} graph
 * @param {boolean} grouped
 * @param {string | null} chosen The id of a node or a group.
 * @param {number} available
 */
export function drawing(graph, grouped, chosen, available) {
  const picture = grouped ? graph.story : graph;
  const { placed, columns, bands, width, height } = inPixels(graph, picture, available - margin);
  const places = new Map(placed.map((place) => [place.node.id, place]));
  const selected = standingFor(graph, picture, chosen);
  const edges = shownEdges(picture, selected, grouped);
  const linked = new Set([...selected, ...edges.flatMap(({ edge }) => [edge.source, edge.target])]);
  const inner = picture.nodes.slice(1).filter(({ kind }) => kind !== "embedding");
  const strongest = Math.max(0, ...inner.map(({ score }) => Math.abs(score))) || 1;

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
    // A line up a column of groups bows out, or it would run behind those that it passes.
    const passes = ({ x, y } = from) => x === from.x && x === to.x && (y - from.y) * (y - to.y) < 0;
    const bow = grouped && placed.some(passes) ? Math.min(120 + Math.abs(from.y - to.y) / 2, from.x) : 0;
    const [first, second] = bow ? [from.y, to.y] : [middle, middle];
    const d = `M${from.x},${from.y}C${from.x - bow},${first} ${to.x - bow},${second} ${to.x},${to.y}`;
    return svg("path", { d, class: `edge ${edge.effect < 0 ? "down" : "up"}`, "--size": Math.min(strength, 1) });
  });

  const marks = placed
    .toSorted((a, b) => a.y - b.y || a.x - b.x)
    .map(({ node, label, width, x, y }) => {
      const size = Math.sqrt(Math.min(Math.abs(node.score) / strongest, 1));
      const select = () => go({ node: node.id === chosen ? null : node.id });
      const role = node === picture.nodes[0] ? "root" : node.score < 0 ? "down" : "up";
      const unclear = node.kind === "group" && !node.words && !nameOf(graph, node.id);
      const attributes = {
        class: `node ${role} ${unclear ? "unclear" : ""} ${selected.size && !linked.has(node.id) ? "faded" : ""}`,
        transform: `translate(${x},${y})`,
        role: "button",
        "data-key": node.id,
        "aria-pressed": selected.has(node.id),
        "--size": size,
        onclick: select,
        onkeydown: (/** @type {KeyboardEvent} */ event) =>
          [" ", "Enter"].includes(event.key) && (event.preventDefault(), select()),
      };
      const shape = label
        ? [
            svg("rect", {
              x: -width / 2,
              y: -10,
              width,
              height: 20,
              rx: node.kind === "slot" ? 10 : node.kind === "group" ? 6 : 3,
            }),
            svg("text", {}, label),
          ]
        : svg("circle", { r: 5 + 2 * size });
      return svg("g", attributes, svg("title", {}, `${nodeName(graph, node)}, ${signed(node.score)}`), shape);
    });

  // A picture that nearly fits shrinks, which is better than to lose the prompt's first tokens.
  const fit = available / (margin + width);
  const scale = fit > 0.8 ? Math.min(fit, 1) : 1;
  const sized = (/** @type {number} */ width) => ({
    viewBox: `0 0 ${width} ${height}`,
    width: width * scale,
    height: height * scale,
  });
  return [
    svg("svg", { class: "graph layers", ...sized(margin) }, stripes(margin), names),
    roving(
      svg(
        "svg",
        { class: "graph", ...sized(width), role: "group", "aria-label": "Nodes" },
        stripes(width),
        unused,
        curves,
        marks,
      ),
    ),
  ];
}
