// Places a graph's nodes: a column for each position, and a band for each layer, from the input up.

import { spelled } from "../format.js";

/** @typedef {import("../types.js").GraphNode} GraphNode */
/** @typedef {{node: GraphNode, label: string, width: number, x: number, y: number}} Placed x and y are its centre. */

const line = 24;
const gap = 3;
const padding = 5;
const dot = 16;
const letter = 7.3;
const labelled = 30;
const slack = 16;

/** @param {number[]} all */
const sum = (all) => all.reduce((a, b) => a + b, 0);

/** @param {string} text */
function shortened(text) {
  const letters = [...spelled(text)];
  return letters.length > 10 ? `${letters.slice(0, 9).join("")}…` : letters.join("");
}

/** @param {string} label */
const widthOf = (label) => Math.max(20, [...label].length * letter + 10);

/**
 * Breaks a cell's nodes into lines no wider than most.
 * @param {Placed[]} cell
 * @param {number} most
 */
function wrap(cell, most) {
  /** @type {{members: Placed[], width: number}[]} */
  const lines = [];
  for (const member of cell) {
    if (!lines.length || lines[lines.length - 1].width + member.width > most) lines.push({ members: [], width: 0 });
    lines[lines.length - 1].members.push(member);
    lines[lines.length - 1].width += member.width + gap;
  }
  return lines;
}

/**
 * @param {import("../types.js").Graph} graph Its slots come strongest first, and those get labels.
 * @param {number} available The width to fill. A long prompt takes more.
 */
export function layout({ nodes, tokens }, available) {
  /** @type {Placed[]} */
  const placed = nodes.map((node, rank) => {
    const text = node.kind !== "slot" ? node.token : rank <= labelled ? node.writes?.[0]?.token : undefined;
    const label = text === undefined ? "" : shortened(text);
    return { node, label, width: label ? widthOf(label) : dot, x: 0, y: 0 };
  });
  const layers = [...new Set([-1, ...nodes.map((node) => node.layer)])].sort((a, b) => b - a);
  const cells = layers.map((layer) =>
    tokens.map((_, position) => placed.filter(({ node }) => node.layer === layer && node.position === position)),
  );
  const labels = tokens.map(({ token }) => shortened(token));

  // Crowded cells break into as few lines as let the graph fit, so the busiest positions get the most room.
  const unbroken = labels.map((_, column) =>
    Math.max(0, ...cells.map((band) => wrap(band[column], Infinity)[0]?.width ?? 0)),
  );
  /** @param {number} lines */
  const widths = (lines) =>
    labels.map(
      (label, column) =>
        gap +
        Math.max(
          widthOf(label),
          ...cells.flatMap((band) => wrap(band[column], unbroken[column] / lines + slack).map(({ width }) => width)),
        ),
    );
  const fewest = [1, 1.5, 2, 3, 4, 5].find((lines) => sum(widths(lines)) <= available) ?? 6;
  const spare = Math.max(0, available - sum(widths(fewest))) / tokens.length;

  let right = 0;
  const columns = widths(fewest).map((least, position) => {
    const width = least + spare;
    right += width;
    return { left: right - width, width, label: labels[position] };
  });

  const breathing = Math.max(layers.length > 20 ? 1 : padding, (440 / layers.length - line) / 2 - 10);
  let bottom = 0;
  const bands = layers.map((layer, band) => {
    const wrapped = cells[band].map((cell, column) => wrap(cell, columns[column].width - gap));
    const height =
      line * Math.max(1, ...wrapped.map((lines) => lines.length)) +
      2 * (band === 0 ? Math.max(breathing, line / 2) : breathing);
    wrapped.forEach((lines, column) =>
      lines.forEach(({ members, width }, i) => {
        let left = columns[column].left + (columns[column].width - width + gap) / 2;
        for (const member of members) {
          member.x = left + member.width / 2;
          member.y = bottom + height / 2 + (i - (lines.length - 1) / 2) * line;
          left += member.width + gap;
        }
      }),
    );
    bottom += height;
    return { layer, top: bottom - height, height };
  });
  return { placed, columns, bands, width: right, height: bottom };
}
