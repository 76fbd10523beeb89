// A reply as running text, in which each token can be clicked to ask why it came.

import { get, getNumber, go } from "../address.js";
import { call, generate } from "../api.js";
import { fill, h, roving } from "../dom.js";
import { chance, flowing, spelled } from "../format.js";
import { live } from "../live.js";
import { asking, ids as idsAsked, spellings } from "../prompt/box.js";
import { named } from "../prompt/target.js";
import { note } from "../widgets.js";

/** @typedef {import("../types.js").Token & {probability?: number}} Token */

/** The entries of the address that say which token is asked about. */
export const marks = ["ids", "at", "side", "changes"];

/**
 * An empty reply that follows some of a conversation's tokens.
 * @param {import("../types.js").Tokens} read
 * @param {number} first
 * @param {() => string | null} side
 */
export function tokenText(read, first, side) {
  const ids = read.tokens.slice(0, first).map(({ token_id }) => token_id);
  const texts = spellings(read).slice(0, first);
  const element = roving(h("p", { class: "said", role: "group", "aria-label": "The reply's tokens" }));
  /** The pieces by their positions. @type {Map<number, HTMLElement>} */
  const shown = new Map();

  /**
   * Adds a token, or the several of one character, which stand for the first.
   * @param {string} text
   * @param {Token[]} tokens
   */
  function add(text, tokens) {
    const [{ probability }, position, before] = [tokens[0], ids.length, texts.length];
    const onclick = () => {
      const question = { ids: ids.slice(0, position).join("."), token: named(tokens[0]), side: side() };
      go({ ...asking(texts.slice(0, before).join("")), ...question, view: "chat" });
      dispatchEvent(new Event("asked"));
    };
    const onkeydown = (/** @type {KeyboardEvent} */ event) =>
      ["Enter", " "].includes(event.key) && (event.preventDefault(), onclick());
    const attributes = {
      role: "button",
      tabindex: shown.size ? -1 : 0,
      "data-key": position,
      "aria-label": spelled(text),
    };
    const tinted = probability !== undefined && { class: "share", "--size": probability, title: chance(probability) };
    const piece = h("span", { ...attributes, ...tinted, onclick, onkeydown }, flowing(text).replaceAll("\n", "↵\n"));
    shown.set(position, element.appendChild(piece));
    ids.push(...tokens.map(({ token_id }) => token_id));
    texts.push(text);
  }

  /** Marks the token that is asked about, if it is one of these. */
  function mark() {
    const asked = idsAsked()?.slice(0, (getNumber("at") ?? Infinity) + 1) ?? [];
    const here = get("side") === side() && asked.every((id, i) => id === ids[i]);
    for (const [position, piece] of shown) piece.ariaPressed = String(here && position === asked.length);
  }

  return { element, add, mark };
}

/**
 * A reply that is part of the conversation by now.
 * @param {import("../types.js").Tokens} read
 * @param {{first: number, end: number}} turn
 */
export function earlierReply(read, { first, end }) {
  const [reply, texts] = [tokenText(read, first, () => null), spellings(read)];
  for (let [from, i] = [first, first]; i < end; i++) {
    if (!texts[i]) continue;
    reply.add(texts[i], read.tokens.slice(from, i + 1));
    from = i + 1;
  }
  return reply;
}

/**
 * The reply to the last message, which appears as the model writes it.
 * @param {() => string | null} side
 * @param {() => void} grown
 */
export function liveReply(side, grown) {
  let written = { text: "", tokens: 0 };

  /**
   * @param {import("../types.js").Query & import("../types.js").Sampling} request
   * @param {AbortSignal} signal
   * @param {(part: ReturnType<typeof tokenText> & {ending: HTMLElement}) => void} early
   */
  async function write(request, signal, early) {
    const own = (written = { text: "", tokens: 0 });
    const read = await call("tokens", { system: request.system, messages: request.messages }, signal);
    const reply = { ...tokenText(read, read.tokens.length, side), ending: note("Writing…") };
    early(reply);
    for await (const piece of generate(request, signal)) {
      reply.add(piece.text, piece.tokens);
      own.text += piece.text;
      own.tokens += piece.tokens.length;
      early(reply);
      grown();
    }
    fill(
      reply.ending,
      own.tokens === request.tokens
        ? `It is cut off after ${own.tokens} tokens.`
        : !own.text && "The model said nothing.",
    );
    return reply;
  }

  const part = live("Writing", write, (reply) => (reply.mark(), [reply.element, reply.ending]), marks);
  return { ...part, text: () => written.text };
}
