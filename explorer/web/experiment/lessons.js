// Teaching a line or a fact. A lesson is tried before it joins the changes, so a refused one costs nothing.

import { get } from "../address.js";
import { stream } from "../api.js";
import { exchanges, sending } from "../chat/messages.js";
import { fill, h } from "../dom.js";
import { visible } from "../format.js";
import { reason } from "../live.js";
import { asking } from "../prompt/box.js";
import { keptInTab } from "../tab.js";
import { row, smallButton } from "../widgets.js";
import { add, chatInView, including, placeOf } from "./changes.js";

/** @import { Change, Lesson, Step } from "../types.js" */

/**
 * The memory that one of some changes writes.
 * @param {Lesson} lesson
 * @param {Change[]} changes
 * @param {AbortSignal} signal
 * @param {(step: Step) => void} report
 */
export async function memoryOf(lesson, changes, signal, report) {
  const lessons = changes.filter((change) => "text" in change);
  const which = lessons.findIndex((other) => placeOf(other) === placeOf(lesson));
  for await (const { progress, memories, held, replaced } of stream("lessons", { changes }, signal)) {
    if (progress) report(progress);
    else return { ...memories[which], held: held[which], replaces: replaced?.includes(memories[which].name) };
  }
  throw new Error("the server's answer broke off; try again");
}

/**
 * The update that puts a lesson's prompt to the model. A question is added to the conversation.
 * @param {Lesson} lesson
 */
export const askingFor = ({ prompt, chat }) =>
  chat ? sending(prompt) : { ...asking(prompt), ...(chatInView() && { view: "experiment" }) };

/**
 * A bar for one stage of a lesson. A stage of one step can't tell how much is left.
 * @param {Step} step
 */
export function progressOf({ stage, done, total }) {
  const counted = total > 1;
  const bar = h("progress", { "aria-label": "The lesson", ...(counted && { max: total, value: done }) });
  return h("p", { class: "note step" }, bar, counted ? `${stage}: ${done} of ${total}` : `${stage}…`);
}

const unfinished = keptInTab("lesson");
/** The lesson that is being taught, or that failed after a reload, when its form was no longer there to say so. */
const underWay = Object.assign(new EventTarget(), {
  lesson: /** @type {Lesson | undefined} */ (undefined),
  step: { stage: "starting", done: 0, total: 0 },
  failure: "",
  controller: new AbortController(),
});

/** @param {Partial<typeof underWay>} news */
const tell = (news) => Object.assign(underWay, news).dispatchEvent(new Event("news"));

/**
 * Teaches a lesson, and says whether it got to the end without being cancelled. It joins the changes as they are
 * by then, and leaves alone a prompt that was typed meanwhile, or a chat that has begun.
 * @param {Lesson} lesson
 */
export async function teach(lesson) {
  if (underWay.lesson && !underWay.failure) throw new Error("another lesson is under way; wait for it, or cancel it");
  const question = () => JSON.stringify(["prompt", "at", "view"].map(get));
  const before = question();
  const controller = new AbortController();
  unfinished.set(JSON.stringify(lesson));
  tell({ lesson, controller, failure: "", step: { stage: "starting", done: 0, total: 0 } });
  try {
    const { chat } = await memoryOf(lesson, including(lesson), controller.signal, (step) => tell({ step }));
    const taught = { ...lesson, chat };
    const occupied = question() !== before || (chat && exchanges().length > 0);
    add(taught, occupied ? {} : askingFor(taught));
    return true;
  } catch (error) {
    if (controller.signal.aborted) return false;
    throw error;
  } finally {
    if (!leaving) unfinished.set("");
    tell({ lesson: undefined });
  }
}

// Firefox fails a page's requests as it leaves, which must not count as the lesson's end.
let leaving = false;
addEventListener("beforeunload", () => (leaving = true));
addEventListener("pageshow", () => (leaving = false));

/** Starts again the lesson that a reload cut short, if there was one. */
export function resumeLesson() {
  if (!unfinished.get()) return;
  const lesson = JSON.parse(unfinished.get());
  teach(lesson).catch((error) => tell({ lesson, failure: reason(error) }));
}

/** An element that shows the lesson under way, and lets the user cancel it. */
export function lessonUnderWay() {
  const title = h("b");
  const state = h("div");
  const cancel = smallButton("Cancel", () => {
    underWay.controller.abort();
    tell({ lesson: undefined });
  });
  const element = h("div", { class: "banner lesson", role: "status", hidden: true }, row(title, cancel), state);
  underWay.addEventListener("news", () => {
    const { lesson, step, failure } = underWay;
    const appears = element.hidden && lesson;
    element.hidden = !lesson;
    if (!lesson) return;
    fill(title, `Teaching “${visible(lesson.text)}” after “${visible(lesson.prompt)}”`);
    fill(state, failure ? h("p", { class: "failure" }, failure) : progressOf(step));
    if (appears) element.scrollIntoView({ block: "nearest" });
  });
  return element;
}
