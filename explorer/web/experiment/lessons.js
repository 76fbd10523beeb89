// What the server makes of a lesson, and how to try one.

import { call } from "../api.js";
import { chatting } from "../chat/messages.js";
import { asking } from "../prompt/box.js";
import { chatInView, placeOf } from "./changes.js";

/** @typedef {import("../types.js").Lesson} Lesson */

/**
 * The memory that one of some changes writes.
 * @param {Lesson} lesson
 * @param {import("../types.js").Change[]} changes
 * @param {AbortSignal} [signal]
 */
export async function memoryOf(lesson, changes, signal) {
  const which = changes
    .filter((change) => !("gain" in change))
    .findIndex((other) => placeOf(other) === placeOf(lesson));
  const { memories, held, replaced } = await call("lessons", { changes }, signal);
  return { ...memories[which], held: held[which], replaces: replaced?.includes(memories[which].name) };
}

/**
 * The update that puts a lesson's prompt to the model.
 * @param {Lesson} lesson
 */
export const askingFor = ({ prompt, chat }) =>
  chat ? chatting([prompt]) : { ...asking(prompt), ...(chatInView() && { view: "experiment" }) };
