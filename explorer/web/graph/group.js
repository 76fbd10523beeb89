// A graph's groups: the list of them all, and one opened to show its slots.

import { calling } from "../api.js";
import { fill, h } from "../dom.js";
import { chance, fixed, inExpert, signed, visible } from "../format.js";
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
const layersOf = ({ first_layer: first, last_layer: last }) =>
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
    note(
      "A label is what a group fires on → what it writes. A “?” is a half that is not clear, and “unclear” is both. ",
      "Groups with clear words are drawn first, though they may not be the strongest.",
    ),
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
 * What the real runs gave, first in the units of the group's score and then as probabilities.
 * @param {Graph} graph
 * @param {Group} group
 */
function heldResults(graph, { score, held }) {
  if (!held) return undefined;
  const [root] = graph.nodes;
  const added = signedBars("What it adds", [
    { label: "Estimated", value: score },
    { label: "In a real run", value: held.loss },
    { label: "As many random slots", value: held.random_loss },
  ]);
  const own = { token: root.token, before: graph.check.before, after: held.after };
  const rows = [own, ...(held.rivals ?? [])].map(({ token: text, before, after }) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, root.kind === "logit" ? token(text) : "Activation"),
      [before, after].map((value) => h("td", { class: "number" }, outcome(graph, value))),
    ),
  );
  const headings = ["Nothing held", "Group held"].map((name) => h("th", { scope: "col" }, name));
  const surprising = root.kind === "logit" && held.loss * (held.after - graph.check.before) > 0;
  return [
    added,
    note(
      `That is what the ${root.kind === "logit" ? "answer's logit" : "top slot"} loses when they are held. `,
      "The control is the mean of a few draws from the graph's other slots.",
    ),
    h("table", { class: "rivals", "aria-label": "Held" }, h("tr", {}, h("td"), headings), rows),
    surprising &&
      note(
        held.loss > 0
          ? "The answer's logit falls, but its probability rises, because its rivals lose more."
          : "The answer's logit rises, but its probability falls, because its rivals gain more.",
      ),
  ];
}

/**
 * Holds a graph's groups at their means. After one click, each group that is opened is held too.
 * @param {import("../types.js").Request<"graph">} request The one that gave the graph.
 */
export function holding(request) {
  let asked = false;
  const result = live("Running the model with it held", calling("graph"), (graph, { hold_group }) => {
    const group = graph.groups.find(({ id }) => id === hold_group);
    return group && heldResults(graph, group);
  });
  let shownId = "";

  /** @param {Group} group */
  function of(group) {
    const element = h("div", { "data-key": "hold", tabindex: -1 }); // It keeps the focus once its button has gone.
    const hold = () => {
      asked = true;
      // Another group's results must not stand under this one's name meanwhile.
      if (shownId !== group.id) result.element.querySelector(".content")?.replaceChildren();
      shownId = group.id;
      fill(element, result.element);
      result.show({ ...request, hold_group: group.id });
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
        inExpert(node.expert),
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
      ` at position ${group.position}. By all paths it adds about ${signed(group.score)} to the top node.`,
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
