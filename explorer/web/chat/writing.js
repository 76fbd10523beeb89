// Has the server write the replies that the conversation lacks, in order on each side, and stores them in the address.

import { amend } from "../address.js";
import { call, stream } from "../api.js";
import { reason } from "../live.js";
import { spellings } from "../prompt/box.js";
import { continuing, exchanges, revising, sides, turnsOf } from "./messages.js";

/** @import { Reply, Turn } from "./messages.js" */

/**
 * A token or, where a character spans several, all of those. Only a token that was just drawn has a probability.
 * Text whose tokens are not known is one piece with none.
 * @typedef {{text: string, tokens: (import("../types.js").Token & {probability?: number, reasoning?: boolean})[]}} Piece
 */

/**
 * A reply with its tokens, which the address has no room for.
 * @typedef {object} Draft
 * @property {"reading" | "writing" | "done" | "failed"} state A reply that is stored already has only to be read.
 * @property {string} text
 * @property {Piece[]} pieces
 * @property {{ids: number[], text: string}} [before] All that the model read before the reply.
 * @property {number} from The length of the text that it began with.
 * @property {number} drawn How many tokens have been added to that.
 * @property {number} reasoned How many of those are reasoning.
 * @property {AbortController} controller
 * @property {Reply} [reply]
 * @property {string} [failure]
 */

/** @param {string} text */
const unread = (text) => (text ? [{ text, tokens: [] }] : []);

/** @param {Piece[]} pieces */
export const idsOf = (pieces) => pieces.flatMap(({ tokens }) => tokens.map(({ token_id }) => token_id));

/**
 * The tokens of a text that a reply begins with, and those before it.
 * @param {Turn} turn
 * @param {string} text
 * @param {AbortSignal} signal
 */
async function tokenize(turn, text, signal) {
  const { system, messages, chat_template_kwargs } = continuing(turn, text);
  const read = await call("tokens", { system, messages, chat_template_kwargs }, signal);
  const texts = spellings(read);
  const place = text ? read.turns?.at(-1) : undefined;
  const first = place && place.end > place.first ? place.first : read.tokens.length; // A template may hide the place.
  /** @type {Piece[]} */
  const pieces = [];
  for (let from = first, i = first; i < read.tokens.length; i++) {
    if (!texts[i]) continue;
    pieces.push({ text: texts[i], tokens: read.tokens.slice(from, i + 1) });
    from = i + 1;
  }
  const ids = read.tokens.slice(0, first).map(({ token_id }) => token_id);
  return { before: { ids, text: texts.slice(0, first).join("") }, pieces: pieces.length ? pieces : unread(text) };
}

/** @param {Reply} [reply] Whether writing its turn again would give the same. */
const repeatable = (reply) => (reply?.ending === "whole" || reply?.ending === "cut") && !reply.from;

/**
 * @param {Turn} turn
 * @param {Draft} draft
 */
function isCut({ request: { tokens, think_tokens } }, { drawn, reasoned }) {
  return think_tokens ? drawn - reasoned === tokens || reasoned === think_tokens : drawn === tokens;
}

/** @param {() => void} redraw Is called whenever a draft has grown or ended. */
export function replyWriter(redraw) {
  /** The drafts of this visit, by their stamps. With them, Undo needs no writing. @type {Map<string, Draft>} */
  const drafts = new Map();
  const turns = () => sides().flatMap(turnsOf);

  /**
   * Starts a turn's draft from some text. It ends there if the reply is known, and is written on if not.
   * @param {Turn} turn
   * @param {string} text
   * @param {Reply} [reply]
   */
  async function begin(turn, text, reply) {
    const earlier = drafts.get(turn.stamp);
    earlier?.controller.abort();
    const controller = new AbortController();
    const state = reply ? "reading" : "writing";
    /** @type {Draft} */
    const draft = { state, text, pieces: unread(text), from: text.length, drawn: 0, reasoned: 0, controller, reply };
    drafts.set(turn.stamp, draft);
    try {
      const { before, pieces } = await tokenize(turn, text, controller.signal);
      draft.before = before;
      const same = earlier && idsOf(earlier.pieces).join() === idsOf(pieces).join();
      draft.pieces = same ? [...earlier.pieces] : pieces; // The earlier ones have probabilities.
      if (!reply) await write(turn, draft);
      controller.signal.throwIfAborted();
    } catch (error) {
      if (controller.signal.aborted) return;
      draft.state = "failed";
      draft.failure = reason(error);
      return redraw();
    }
    draft.state = "done";
    if (!reply) finish(turn, draft, isCut(turn, draft) ? "cut" : "whole");
    redraw();
  }

  /**
   * @param {Turn} turn
   * @param {Draft} draft
   */
  async function write(turn, draft) {
    for await (const piece of stream("generate", continuing(turn, draft.text), draft.controller.signal)) {
      const { tokens } = piece;
      const text = piece.written ?? piece.text; // With its tags, so that the model can go on from any token.
      draft.pieces.push({ text, tokens });
      draft.text += text;
      draft.drawn += tokens.length;
      draft.reasoned += tokens.filter(({ reasoning }) => reasoning).length;
      redraw();
    }
  }

  /**
   * Stores a draft in the address. That updates the page, and so starts the next reply.
   * @param {Turn} turn
   * @param {Draft} draft
   * @param {Reply["ending"]} ending
   */
  function finish({ stamp, index, side }, draft, ending) {
    const tokens = ending === "stopped" ? draft.drawn : undefined;
    draft.reply = { stamp, text: draft.text, ending, from: draft.from || undefined, tokens };
    amend(revising(index, { [side]: draft.reply }));
  }

  /**
   * Drops the unfinished drafts of all but some turns, which makes the server stop working on them.
   * @param {Turn[]} kept
   */
  function abandonAllBut(kept) {
    for (const [stamp, draft] of drafts) {
      if (draft.state === "done" || kept.some((turn) => turn.stamp === stamp)) continue;
      draft.controller.abort();
      drafts.delete(stamp);
    }
  }

  /** Gives each turn a draft that agrees with the address. */
  function update() {
    const present = turns();
    abandonAllBut(present);
    for (const turn of present) {
      const { reply, stamp, index, side } = turn;
      const draft = drafts.get(stamp);
      if (draft && (draft.state !== "done" || draft.text === reply?.text)) continue;
      if (!reply && repeatable(draft?.reply)) return amend(revising(index, { [side]: draft?.reply }));
      // After a reload the last reply is written again, for its tokens' probabilities.
      if (!reply || (repeatable(reply) && index === exchanges().length - 1)) begin(turn, turn.start);
      else begin(turn, reply.text, reply);
    }
  }

  const beingWritten = () => turns().find(({ stamp }) => drafts.get(stamp)?.state === "writing");

  /** Ends each reply where it is. A message that was waiting for its turn gets an empty one. */
  function stop() {
    for (let turn = beingWritten(); turn; turn = beingWritten()) {
      const draft = /** @type {Draft} */ (drafts.get(turn.stamp));
      draft.controller.abort();
      draft.state = "done";
      finish(turn, draft, "stopped");
    }
    redraw();
  }

  /** @param {Turn} turn */
  function goOn(turn) {
    begin(turn, turn.reply?.text ?? turn.start);
    redraw();
  }

  function tryAgain() {
    for (const [stamp, { state }] of drafts) if (state === "failed") drafts.delete(stamp);
    update();
    redraw();
  }

  return {
    update,
    stop,
    goOn,
    tryAgain,
    rest: () => abandonAllBut([]),
    draftOf: (/** @type {Turn} */ { stamp }) => drafts.get(stamp),
    isWriting: () => [...drafts.values()].some(({ state }) => state === "writing"),
  };
}
