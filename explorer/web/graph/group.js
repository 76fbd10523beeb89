// A graph's groups: the list of them all, and one opened to show its slots.

import { calling } from "../api.js";
import { fill, h } from "../dom.js";
import { chance, fixed, signed, visible } from "../format.js";
import { live } from "../live.js";
import { field, label, link, note, row, signedBars, token } from "../widgets.js";
import { longestName, nameOf, rename } from "./names.js";

/** @typedef {import("../types.js").Graph} Graph */
/** @typedef {import("../types.js").Group} Group */

/**
 * A result of a real run: the answer's probability, or the top slot's activation.
 * @param {Graph} graph
 * @param {number} value
 */
export const outcome = ({ nodes }, value) => (nodes[0].kind === "logit" ? chance(value) : fixed(value));

/** @param {Pick<Group, "first_layer" | "last_layer">} group */
export const layersOf = ({ first_layer: first, last_layer: last }) =>
  first === last ? `layer ${first}` : `layers ${first}–${last}`;

/**
 * Whether a group is among those that the picture of groups has.
 * @param {Graph} graph
 * @param {Group} group
 */
const inStory = ({ story }, group) => story.nodes.some(({ id }) => id === group.id);

/**
 * @param {Graph} graph
 * @param {Group} group
 */
export const groupLink = (graph, group) =>
  link({ node: group.id }, { "data-key": group.id }, label(nameOf(graph, group.id) ?? group.label));

/** @param {Graph} graph */
export function groupList(graph) {
  const entries = (/** @type {boolean} */ drawn) =>
    graph.groups
      .filter((group) => inStory(graph, group) === drawn)
      .sort((a, b) => Math.abs(b.score) - Math.abs(a.score))
      .map((group) => ({
        label: [groupLink(graph, group), " ", h("small", { class: "via" }, layersOf(group))],
        value: group.score,
      }));
  const others = entries(false);
  return [
    h("h3", {}, "What each group adds to it"),
    signedBars("Groups", entries(true)),
    note("A label is what a group fires on → what it writes. A “?” is a half that is not clear."),
    others.length > 0 &&
      h(
        "details",
        {},
        h("summary", {}, `Groups that are not drawn: ${others.length}`),
        signedBars("More groups", others),
      ),
  ];
}

/**
 * Holds a graph's groups at their means. One request holds each in turn, so after one click all have their results.
 * @param {Graph} graph
 * @param {import("../types.js").Request<"graph">} request The one that gave the graph.
 */
export function holding(graph, request) {
  let [asked, shownId] = [false, ""];
  const result = live("Running the model with it held", calling("graph"), ({ groups, check }) => {
    const held = groups.find(({ id }) => id === shownId)?.held;
    if (!held) return undefined;
    /** @type {[string, number][]} */
    const runs = [
      ["Nothing held", check.before],
      ["This group held", held.after],
      ["As many random slots held", held.random],
    ];
    const full = Math.max(...runs.map(([, value]) => Math.abs(value))) || 1;
    const items = runs.map(([name, value]) =>
      h(
        "li",
        {},
        h("span", {}, name),
        h("span", { class: "bar share", "--size": Math.abs(value) / full }),
        h("span", { class: "number" }, outcome(graph, value)),
      ),
    );
    const [root] = graph.nodes;
    return [
      h("ul", { class: "bars", "aria-label": "Held" }, items),
      note(
        root.kind === "logit" ? ["The probability of ", token(root.token)] : "The top slot's activation",
        " in real runs. The control is the mean of a few draws from the graph's other slots.",
      ),
    ];
  });

  /** @param {Group} group */
  function of(group) {
    if (!inStory(graph, group)) return note("Only the groups that are drawn can be held at their means.");
    shownId = group.id;
    const element = h("div", { "data-key": "hold", tabindex: -1 }); // It keeps the focus once its button has gone.
    const hold = () => {
      asked = true;
      fill(element, result.element);
      result.redraw();
      result.show({ ...request, hold: true });
    };
    if (asked) hold();
    else fill(element, row(h("button", { class: "primary", onclick: hold }, "Hold it at its mean")));
    return element;
  }

  return { of, stop: result.stop };
}

/**
 * @param {Graph} graph
 * @param {Group} group
 * @param {HTMLElement} held
 */
export function groupDetail(graph, group, held) {
  const name = nameOf(graph, group.id);
  const input = h("input", { value: name, maxlength: longestName, placeholder: "Your own name", "data-key": "name" });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    rename(graph, group.id, input.value.trim());
  };
  const slots = graph.nodes
    .filter(({ id }) => group.nodes.includes(id))
    .map((node) => ({
      label: [
        link({ node: node.id }, { class: "slot", "data-key": node.id }, `slot ${node.layer}:${node.slot}`),
        " ",
        label(node.label),
      ],
      value: node.score,
    }));
  return [
    h("p", {}, link({ node: null }, { "data-key": graph.nodes[0].id }, "All groups")),
    h("h3", { class: "reading", tabindex: -1, "data-key": group.id }, label(name ?? group.label)),
    note(
      name && `Its label is “${visible(group.label)}”. `,
      `${slots.length === 1 ? "One slot" : `${slots.length} slots`} in ${layersOf(group)}, on `,
      token(graph.tokens[group.position].token),
      ` at position ${group.position}. By all paths it adds ${signed(group.score)} to the top node.`,
      !group.words && " It writes nothing clear.",
    ),
    h("form", { class: "row rename", onsubmit }, field("Name", input), h("button", {}, "Rename")),
    h("h3", {}, "Does it matter?"),
    note("Holding a slot at its mean gives it the activation that it has on ordinary text."),
    held,
    h("h3", {}, "Its slots, and what each adds"),
    signedBars("Its slots", slots),
  ];
}
