// The conversation, which the address holds up to the user's last message. The reply to that is written afresh.

import { get } from "../address.js";
import { asking } from "../prompt/box.js";

/** @typedef {import("../types.js").Message} Message */

/** @returns {Message[]} */
export function messages() {
  try {
    /** @type {string[]} */
    const turns = JSON.parse(get("chat") ?? "[]");
    return turns.map((content, i) => ({ role: i % 2 ? "assistant" : "user", content: String(content) }));
  } catch {
    return []; // The address was cut short or edited.
  }
}

/** The part of a request that gives the conversation. */
export const conversation = () => ({ system: get("system") || undefined, messages: messages() });

/** The update that asks about no token. */
export const unasked = { ...asking(""), view: "chat", prompt: null };

/**
 * The update that shows another conversation.
 * @param {string[]} turns The user's and the model's, by turns.
 */
export const chatting = (turns) => ({ ...unasked, chat: turns.length ? JSON.stringify(turns) : null });
