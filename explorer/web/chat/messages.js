// The conversation, as the address holds it.
//
// It has up to three sides: the server's base, the model without the user's changes, and the model with them. All get
// the same messages, and each reads only its own earlier replies. A reply is kept with a stamp of the request that
// wrote it. So whatever alters that request, be it an edit further up or another change, has the reply written again.

import { get } from "../address.js";
import { changes } from "../experiment/changes.js";
import { asking } from "../prompt/box.js";

/** @import { Generation, Message, Sampling } from "../types.js" */
/** @typedef {"base" | "original" | "changed"} Side */

/**
 * @typedef {object} Reply
 * @property {string} stamp
 * @property {string} text
 * @property {"whole" | "cut" | "stopped" | "typed"} ending
 * @property {number} [from] How much of the text was there before the model last went on with it.
 * @property {number} [tokens] How many tokens it then wrote, if it was stopped.
 */

/**
 * A user's message, and what came back.
 * @typedef {object} Exchange
 * @property {string} message
 * @property {Sampling} [sampling] How its replies are drawn. Without this they follow the page's menus.
 * @property {string} [typed] A reply that the user wrote, for both sides.
 * @property {boolean} [continued] Whether the model is to go on from the typed reply.
 * @property {Reply} [base]
 * @property {Reply} [original]
 * @property {Reply} [changed]
 */

/**
 * An exchange as one side has it.
 * @typedef {object} Turn
 * @property {number} index
 * @property {Side} side
 * @property {string} stamp
 * @property {Generation & {messages: Message[]}} request Its messages end with the user's.
 * @property {string} start The text that the reply begins with.
 * @property {Reply} [reply] There is none if it has still to be written.
 */

/** @returns {Exchange[]} */
export function exchanges() {
  try {
    /** @type {any[]} */
    const items = JSON.parse(get("chat") ?? "[]");
    if (items.every((item) => typeof item.message === "string")) return items;
    // A link may also give plain texts: the user's and the model's, by turns.
    return items.flatMap((text, i) => (i % 2 ? [] : [{ message: String(text), typed: items[i + 1]?.toString() }]));
  } catch {
    return []; // The address was cut short or edited.
  }
}

/** The sides that there are without any change. @type {Side[]} */
let servedSides = ["original"];

export function includeBase() {
  servedSides = ["base", "original"];
}

/** @returns {Side[]} */
export const sides = () => (changes().length ? [...servedSides, "changed"] : servedSides);

/** The side that has all of the user's changes, if there are any. */
export const leadingSide = () => (changes().length ? "changed" : "original");

/** @type {() => Sampling} */
let menus = () => ({ tokens: 100, temperature: 0, seed: 0 });

/** @param {() => Sampling} read Gives the values of the chat's menus. */
export function followMenus(read) {
  menus = read;
}

/**
 * A short name for a value: the 32-bit FNV-1a hash of its JSON.
 * @param {unknown} value
 */
function stampOf(value) {
  const text = JSON.stringify(value);
  let hash = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return (hash >>> 0).toString(36);
}

/**
 * One side's turns, up to the first whose reply has still to be written.
 * @param {Side} side
 * @returns {Turn[]}
 */
export function turnsOf(side) {
  const common = {
    system: get("system") || undefined,
    changes: side === "changed" ? changes() : undefined,
    base: side === "base" || undefined,
  };
  /** @type {Message[]} */
  const messages = [];
  const turns = [];
  for (const [index, exchange] of exchanges().entries()) {
    messages.push({ role: "user", content: exchange.message });
    const request = { ...common, messages: [...messages], ...(exchange.sampling ?? menus()) };
    const start = exchange.typed ?? "";
    const stamp = stampOf([request, exchange.typed, exchange.continued]);
    let reply = exchange[side]?.stamp === stamp ? exchange[side] : undefined;
    if (exchange.typed !== undefined && !exchange.continued) reply = { stamp, text: start, ending: "typed" };
    turns.push({ index, side, stamp, request, start, reply });
    if (!reply) break;
    messages.push({ role: "assistant", content: reply.text });
  }
  return turns;
}

/**
 * The request that has a model go on from some of a turn's reply.
 * @param {Turn} turn
 * @param {string} text
 */
export function continuing({ request }, text) {
  return text ? { ...request, messages: [...request.messages, { role: "assistant", content: text }] } : request;
}

/** The part of a request that gives the conversation up to the user's last message, on the leading side. */
export function conversation() {
  const { system, messages = [] } = turnsOf(leadingSide()).at(-1)?.request ?? {};
  return { system, messages };
}

/** The update that asks about no token. */
export const unasked = { ...asking(""), view: "chat", prompt: null };

/**
 * The update that stores a conversation.
 * @param {Exchange[]} all
 */
export const storing = (all) => ({ chat: all.length ? JSON.stringify(all) : null });

/**
 * The update that sets some fields of one exchange.
 * @param {number} index
 * @param {Partial<Exchange>} fields
 */
export const revising = (index, fields) =>
  storing(exchanges().map((exchange, i) => (i === index ? { ...exchange, ...fields } : exchange)));

/**
 * The update that adds a message. The replies before it no longer follow the menus.
 * @param {string} message
 */
export function sending(message) {
  const earlier = exchanges().map((exchange) => ({ sampling: menus(), ...exchange }));
  return { ...unasked, ...storing([...earlier, { message }]) };
}
