// A reply as running text, in which each token can be clicked to ask why it came.

import { get, getNumber, go } from "../address.js";
import { h, roving } from "../dom.js";
import { chance, flowing, signed, spelled } from "../format.js";
import { asking, ids as idsAsked } from "../prompt/box.js";
import { named } from "../prompt/target.js";
import { probeChosen, probeScores } from "./colour.js";
import { leadingSide } from "./messages.js";
import { idsOf } from "./writing.js";

/** @import { Turn } from "./messages.js" */
/** @import { Draft } from "./writing.js" */

/**
 * The address's name for a turn's side. It has one only for the side that lacks the user's changes.
 * @param {Turn} turn
 */
export const sideEntry = ({ side }) => (side === leadingSide() ? null : side);

/**
 * The update that asks why a piece of a reply came. A character of several tokens stands for its first.
 * @param {Turn} turn
 * @param {Draft} draft
 * @param {number} at
 */
export function questionAbout(turn, { before, pieces }, at) {
  const earlier = pieces.slice(0, at);
  return {
    ...asking(before?.text + earlier.map(({ text }) => text).join("")),
    ids: [...(before?.ids ?? []), ...idsOf(earlier)].join("."),
    token: named(pieces[at].tokens[0]),
    side: sideEntry(turn),
    within: turn.stamp,
  };
}

/**
 * The update that asks about the first piece of a reply at which another text parts from it, if there is one.
 * @param {Turn} turn
 * @param {Draft | undefined} draft
 * @param {string} other
 */
export function questionWhereApart(turn, draft, other) {
  let offset = 0;
  for (const [at, { text, tokens }] of draft?.pieces.entries() ?? []) {
    if (!other.startsWith(text, offset)) return draft && tokens.length ? questionAbout(turn, draft, at) : undefined;
    offset += text.length;
  }
  return undefined;
}

/**
 * Shows a draft's pieces, and adds to them as it grows.
 * @param {Turn} turn
 * @param {Draft} draft
 */
export function replyText(turn, draft) {
  const { pieces } = draft;
  const element = roving(h("p", { class: "said", role: "group", "aria-label": "The reply's tokens" }));
  const ids = [...(draft.before?.ids ?? [])];
  /** The pieces that can be clicked, by their positions. @type {Map<number, HTMLElement>} */
  const buttons = new Map();

  /** @param {number} at */
  function add(at) {
    const { text, tokens } = pieces[at];
    if (!tokens.length || turn.side === "base") return element.append(h("span", {}, flowing(text)));
    const onclick = () => {
      go({ ...questionAbout(turn, draft, at), view: "chat" });
      dispatchEvent(new Event("asked"));
    };
    /** @param {KeyboardEvent} event */
    const onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      onclick();
    };
    const { probability } = tokens[0];
    const tint = probability !== undefined && { class: "share", "--size": probability, title: chance(probability) };
    const role = {
      role: "button",
      tabindex: buttons.size ? -1 : 0,
      "aria-label": spelled(text),
      "data-key": ids.length,
    };
    const button = h("span", { ...role, ...tint, onclick, onkeydown }, flowing(text).replaceAll("\n", "↵\n"));
    button.dataset.chance = button.title;
    if (tokens[0].reasoning) button.classList.add("reasoning");
    element.append(button);
    buttons.set(ids.length, button);
    ids.push(...idsOf([pieces[at]]));
  }

  function grow() {
    while (element.children.length < pieces.length) add(element.children.length);
  }

  /** Marks the token that is asked about, if it is one of these. */
  function mark() {
    const asked = idsAsked()?.slice(0, (getNumber("at") ?? Infinity) + 1) ?? [];
    const here = get("side") === sideEntry(turn) && asked.every((id, i) => id === ids[i]);
    for (const [position, button] of buttons) button.ariaPressed = String(here && position === asked.length);
  }

  let colouredBy = "";

  /** Tints the finished reply by the chosen probe, or takes that tint off. */
  async function colour() {
    const steering = probeChosen();
    const wanted = steering ? JSON.stringify([steering.like, steering.unlike, ids.length]) : "";
    if (wanted === colouredBy || buttons.size === 0) return;
    colouredBy = wanted;
    element.ariaBusy = "true";
    // If the server fails, the other parts of the page say why.
    const scores = steering && (await probeScores(steering, ids).catch(() => undefined));
    if (wanted !== colouredBy) return;
    for (const [position, button] of buttons) {
      const score = scores?.[position];
      button.classList.toggle("probed", score !== undefined);
      button.style.setProperty("--score", String(Math.min(Math.abs(score ?? 0), 1)));
      button.dataset.sign = (score ?? 0) < 0 ? "down" : "up";
      button.title = score === undefined ? (button.dataset.chance ?? "") : `probe ${signed(score)}`;
    }
    element.ariaBusy = "false";
  }

  return { element, pieces, grow, mark, colour };
}
