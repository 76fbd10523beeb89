// A slot's card: in brief for a list, and in full for the drawer.

import { h } from "../dom.js";
import { count, decimals, fixed, percent, signed, visible } from "../format.js";
import { key, label, note, slotLink, tint, token } from "../widgets.js";
import { contextsOf, firedOn, holds, sought, writtenBy } from "./search.js";

/** @typedef {import("../types.js").Card} Card */
/** @typedef {import("../types.js").Context} Context */
/** @typedef {import("../dom.js").Children} Children */

/**
 * Whether the card was made before any text was read.
 * @param {Card} card
 */
export const unread = (card) => card.tokens === 0;

/** With fewer tokens, a slot has seldom met what really fires it, and so seems to fire everywhere. */
const fewTokens = 2000;

/** @param {Card} card */
const rate = ({ tokens, firing_rate }) =>
  tokens < fewTokens
    ? `only ${count(tokens)} tokens read`
    : `fires on ${percent(firing_rate)} of ${count(tokens)} tokens`;

/**
 * The size of the slot's strongest activation, of either sign.
 * @param {Card} card
 */
export const strongest = (card) =>
  Math.max(0, ...contextsOf(card).map(({ activations, at }) => Math.abs(activations[at])));

export const contextsKey = () => [
  "Each line is a piece of the corpus. The number is the slot's activation at the boxed token, and deeper ",
  key("up", "orange"),
  " is a stronger activation (",
  key("down", "blue"),
  " is below zero). Click a line for every token's value.",
];

/**
 * @param {Context} context
 * @param {number} full
 * @param {string} wanted
 */
function contextLine(context, full, wanted) {
  const { tokens, activations, at } = context;
  const marked = firedOn(context, wanted);
  const tinted = tokens.map((text, i) => {
    const piece = h(marked.has(i) ? "mark" : "span", tint(activations[i], full), visible(text));
    piece.classList.toggle("peak", i === at);
    return piece;
  });
  const values = () => tokens.map((text, i) => h("span", {}, token(text), " ", fixed(activations[i])));
  const line = h("details", {}, h("summary", { class: "text" }, tinted));
  line.addEventListener("toggle", () => line.append(h("div", { class: "values" }, values())), { once: true });
  return h("li", {}, h("span", { class: "number" }, fixed(activations[at])), line);
}

/**
 * @param {Card} card
 * @param {Context[]} contexts
 */
function contextList(card, contexts, wanted = "") {
  if (unread(card)) return note("Nothing has been read yet, so what fires it is not known.");
  if (!contexts.length) return note("It has not fired so on the text that was read.");
  const full = strongest(card);
  return h("ol", { class: "contexts" }, ...contexts.map((context) => contextLine(context, full, wanted)));
}

/**
 * @param {Card} card
 * @param {boolean} opposite
 */
function writes(card, opposite, wanted = "") {
  const tokens = writtenBy(card, opposite);
  // A word stands for several tokens. A taught line's value is tiny, as its activation is huge.
  const legible = card.lens !== "jacobian" && tokens[0]?.score >= 0.005;
  if (!tokens.length) return h("span", { class: "unclear" }, "nothing clear");
  return tokens.map((scored) =>
    h(
      holds(card, scored.token, wanted) ? "mark" : "span",
      {},
      token(scored.token),
      legible && h("small", {}, fixed(scored.score)),
    ),
  );
}

/** @param {Card} card */
const divergence = (card) => (card.divergence ?? 0).toPrecision(2);

/**
 * Says why a search found a card, where the card itself may not show it.
 * @param {import("../types.js").Found["slots"][number]} card
 * @param {string} text
 */
function finding({ fired, suppresses }, text) {
  if (!fired && !suppresses) return undefined;
  return h(
    "p",
    { class: "finding" },
    fired && [
      "On ",
      token(text),
      ` it reaches ${fixed(fired.activation)}, ${fixed(fired.strength, 0)} times its usual size. `,
    ],
    suppresses && ["In text about ", token(text), " it fires with the sign that pushes that down."],
  );
}

/**
 * @param {import("../types.js").Found["slots"][number]} card
 * @param {import("../types.js").Search} search
 */
export function briefCard(card, search) {
  const [fires, written] = sought(search);
  const contexts = contextsOf(card);
  const matching = contexts.filter((context) => firedOn(context, fires).size > 0);
  const shown = [...new Set([...matching, ...contexts])].slice(0, 3);
  const bothSigns =
    writtenBy(card, true).some(({ token }) => holds(card, token, written)) ||
    shown.some((context) => !card.contexts.includes(context));
  const side = (/** @type {boolean} */ opposite) =>
    h(
      "div",
      { class: "writes" },
      note(card.opposite ? `${card.sign < 0 === opposite ? "above" : "below"} zero, writes` : "writes"),
      writes(card, opposite, written),
    );
  const facts = `${rate(card)}${card.loss_tokens ? ` · ${card.estimated ? "estimated " : ""}effect ${divergence(card)}` : ""}`;
  return h(
    "article",
    { class: "panel card" },
    h("header", {}, h("h3", {}, slotLink(card.layer, card.slot, card.sign)), !unread(card) && note(facts)),
    h("p", { class: "reading" }, label(card.label)),
    finding(card, search.text ?? ""),
    side(false),
    bothSigns && side(true),
    contextList(card, shown, fires),
  );
}

/**
 * @param {string} title
 * @param {Children[]} body
 */
export const section = (title, ...body) => h("section", {}, h("h3", {}, title), ...body);

/** @param {Card} card */
function histogram({ histogram: counts, bin_width: width, firing_rate: rate, threshold, tokens }) {
  if (tokens < fewTokens)
    return section("How often it fires", note(`Only ${count(tokens)} tokens have been read, which is too few to say.`));
  const tallest = Math.log1p(Math.max(...counts));
  const bars = counts.map((tokens) => h("span", { "--size": Math.log1p(tokens) / tallest }));
  return section(
    "How often it fires",
    note(
      `On ${percent(rate)} of ${count(tokens)} tokens its activation has a size of ${fixed(threshold)} or more, `,
      "a tenth of its greatest. ",
      `The bars count tokens by that size, on a log scale: the tallest is ${count(Math.max(...counts))}.`,
    ),
    h("div", { class: "histogram", role: "img", "aria-label": `Tokens in each bin: ${counts.join(", ")}` }, bars),
    h("div", { class: "axis" }, h("span", {}, "0"), h("span", {}, fixed(width * counts.length))),
  );
}

/** @param {import("../types.js").Prototype} prototype */
function nearest({ distance, text }) {
  const scale = `${fixed(distance)} away, where 0 is on the key and 1 is no nearer than an empty key would be`;
  if (!text) return note(`None. Even the input nearest to its key is ${scale}. No one piece of text stands for it.`);
  return [
    note(`Of all the text searched, the boxed token lies nearest to this slot's key: ${scale}.`),
    h(
      "p",
      { class: "prototype" },
      visible(text.before),
      h("b", { class: "peak" }, visible(text.token)),
      visible(text.after),
    ),
    text.file && note(`From ${text.file}, line ${text.line}.`),
  ];
}

/** @param {Card} card */
export function effect(card) {
  const [rise, error] = [card.loss_rise ?? 0, card.loss_error ?? 0];
  const digits = decimals(error || 1e-5);
  return [
    h(
      "p",
      {},
      "Effect ",
      h("b", {}, divergence(card)),
      " · loss ",
      h("b", {}, `${signed(rise, digits)} ± ${fixed(error, digits)}`),
    ),
    note(
      card.estimated ? "Estimated from gradients, on " : "Measured by running the model on ",
      `${count(card.loss_tokens ?? 0)} tokens. The effect is how far its predictions move with this slot off `,
      "(KL divergence). The loss is its surprise at the true next token, so a rise means that the slot helps. ",
      "Both are in nats per token, and ± is one standard error.",
      Math.abs(rise) < 2 * error && " This change in loss is too small to tell from chance.",
    ),
  ];
}

/** @param {NonNullable<Card["pattern"]>} pattern */
const least = ({ text, texts, fires, control }) => [
  h("p", { class: "prototype" }, visible(text)),
  note(
    "This is the least text that still fires the slot half as strongly, where … is any tokens. ",
    `Written over the ends of ${texts} other texts, it does so in ${percent(fires)} of them. `,
    `Without it, ${percent(control)} do.`,
  ),
];

/** @param {number} cosine */
function agreement(cosine) {
  const verdict = cosine >= 0.8 ? "holds well" : cosine >= 0.5 ? "holds in part" : "is not to be trusted";
  return [
    h("p", { class: "agreement" }, `This reading ${verdict}: its agreement is `, h("b", {}, fixed(cosine))),
    note(
      "The slot's value was really added on some of the corpus. Agreement is the cosine between what that did to ",
      "every token and what was read: 1 is the same, and 0 is unrelated.",
    ),
  ];
}

/**
 * All but the effect, which may still have to be measured.
 * @param {Card} card
 * @param {HTMLElement} [reading] Shows how the reading of the corpus goes.
 * @param {HTMLElement} [check] Offers to check what it writes.
 */
export function fullCard(card, reading, check) {
  const other = card.opposite_contexts ?? [];
  const sign = card.sign < 0 ? "below" : "above";
  return [
    h("p", { class: "reading" }, label(card.label)),
    note("A label is what the slot fires on → what it writes. A “?” is a half that is not clear."),
    section(
      "What it writes",
      card.lens === "jacobian"
        ? note(
            `The words that it clearly pushes up when its activation is ${sign} zero, read through what the later `,
            "layers do on average (the Jacobian lens).",
          )
        : note(
            `The tokens that it pushes up most when its activation is ${sign} zero. A score is the push for an activation `,
            "of size 1, before the model's last rescaling. Later layers may make something else of it.",
          ),
      h("div", { class: "writes" }, writes(card, false)),
      card.agreement ? agreement(card.agreement) : check,
    ),
    card.pattern && section("Its pattern", least(card.pattern)),
    section(
      "What fires it",
      card.contexts.length > 0 && note(contextsKey()),
      contextList(card, card.contexts),
      reading,
    ),
    (other.length > 0 || Boolean(card.opposite_words)) &&
      section(
        "With the other sign",
        note(
          `This slot can fire both ways. With its activation ${card.sign < 0 ? "above" : "below"} zero, it writes this instead.`,
        ),
        h("div", { class: "writes" }, writes(card, true)),
        other.length > 0 && contextList(card, other),
      ),
    card.prototype && section("Its prototype", nearest(card.prototype)),
    strongest(card) > 0 && histogram(card),
  ];
}
