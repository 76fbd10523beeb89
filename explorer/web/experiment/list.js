// The changes that have been made: a slider for each gain and steering, and for each lesson the slots that hold it.

import { go } from "../address.js";
import { call } from "../api.js";
import { h } from "../dom.js";
import { visible } from "../format.js";
import { live } from "../live.js";
import { headLink } from "../prompt/attribution.js";
import { onOrOff } from "../slots/firing.js";
import { empty, note, row, slotLink, smallButton } from "../widgets.js";
import { changes, including, placeOf, served, setChanges } from "./changes.js";
import { askingFor, memoryOf, progressOf } from "./lessons.js";
import { steeringItem } from "./steering.js";

/** @import { Activations, Change, Lesson, Model, Step, Text } from "../types.js" */
/** @import { Shown } from "./panel.js" */

/** The slider's stops. The box beside it takes any gain. */
const stops = [-50, -20, -10, -5, -2, -1, 0, 0.5, 1, 1.5, 2, 3, 5, 7, 10, 15, 20, 30, 50, 100, 200];

/** @type {(change: Change, label: string) => HTMLElement} */
function remover(change, label) {
  const onclick = () => setChanges(changes().filter((other) => placeOf(other) !== placeOf(change)));
  return smallButton(label, onclick);
}

/** @param {import("../types.js").Gain} change */
function gainItem(change) {
  const name = (change.kind === "slot" ? slotLink : headLink)(change.layer, change.index);
  let drags = 0;
  /** @type {(gain: number, gesture?: string) => void} */
  const set = (gain, gesture) => setChanges(including({ ...change, gain }), { gesture });
  const slider = h("input", {
    type: "range",
    max: stops.length - 1,
    "aria-label": `Slide the gain of ${name.textContent}`,
    oninput: () => set(stops[slider.valueAsNumber], `${placeOf(change)} ${drags}`),
    onchange: () => drags++,
  });
  const box = h("input", {
    type: "number",
    step: "any",
    "aria-label": `Gain of ${name.textContent}`,
    onchange: () => Number.isFinite(box.valueAsNumber) && set(box.valueAsNumber),
  });

  let shown = NaN;

  /** @param {Change} now */
  function update(now) {
    const { gain } = /** @type {import("../types.js").Gain} */ (now);
    if (gain === shown) return; // A number may be half typed.
    shown = gain;
    box.value = String(gain);
    slider.ariaValueText = String(gain);
    const below = stops.findLastIndex((stop) => stop <= gain);
    slider.value = String(Math.max(below, 0));
  }

  const element = h("li", {}, row(h("span", {}, name), remover(change, "Remove")), row(slider, "×", box));
  return { element, update, stop() {} };
}

/**
 * The server tries a question alone. The turns before it in a chat can lead the model elsewhere.
 * @param {Lesson} lesson
 * @param {boolean} held
 * @param {string | undefined} reply
 */
function verdict({ chat, text }, held, reply) {
  if (!held) return h("b", {}, "It does not hold.");
  if (!chat) return "It holds.";
  if (reply === undefined) return "It holds when it is asked alone.";
  if (reply.toLowerCase().includes(text.trim().toLowerCase())) return "It holds, alone and in this conversation.";
  return [h("b", {}, "The reply in this conversation does not give it"), ", though it does when asked alone."];
}

/**
 * @param {Lesson} lesson
 * @param {Shown} shown
 */
function lessonItem(lesson, shown) {
  /** @typedef {{taught: Awaited<ReturnType<typeof memoryOf>>, fired: Activations | false}} Outcome */

  /**
   * @param {Text & {changes: Change[]}} request
   * @param {AbortSignal} signal
   * @param {(step: Step) => void} early
   * @returns {Promise<Outcome | Step>}
   */
  async function load(request, signal, early) {
    const taught = await memoryOf(lesson, request.changes, signal, early);
    const where = { ...request, layer: taught.layer, slots: taught.slots };
    // A text that is too long has its own error beside it, and says nothing about the lesson.
    const fired = request.messages?.length !== 0 && (await call("activations", where, signal).catch(() => undefined));
    return { taught, fired: fired ?? false };
  }

  /** @param {Outcome | Step} result */
  function draw(result) {
    if ("stage" in result) return progressOf(result);
    const { layer, slots, held, continuation, replaces } = result.taught;
    return [
      h("p", {}, h("code", {}, visible(lesson.prompt), lesson.chat && " → ", h("b", {}, visible(continuation)))),
      note(
        verdict(lesson, held, shown.replyTo?.(lesson.prompt)),
        " It is in ",
        slotLink(layer, slots[0]),
        slots.length > 1 && ` and ${slots.length - 1} more`,
        ".",
        replaces && h("b", {}, " It takes the place of a memory that the model came with."),
      ),
      result.fired && onOrOff(result.fired),
    ];
  }

  const outcome = live("Teaching", load, draw, ["chat"]);
  const ask = smallButton("Ask it", () => go(askingFor(lesson)));
  return {
    element: h("li", {}, row(h("b", {}, `Taught ${lesson.kind}`), ask, remover(lesson, "Forget")), outcome.element),
    update: () => outcome.show({ ...shown.text(), changes: changes() }),
    stop: outcome.stop,
  };
}

/**
 * @param {Change} change
 * @param {Shown} shown
 */
function itemFor(change, shown) {
  if ("gain" in change) return gainItem(change);
  return "strength" in change ? steeringItem(change, remover(change, "Remove")) : lessonItem(change, shown);
}

/**
 * @param {Model} model
 * @param {Shown} shown
 */
export function changeList(model, shown) {
  const list = h("ul", { class: "changes" });
  const none = empty(
    served(model).length ? "No changes of your own yet." : "No changes yet.",
    " Add one below, or from any slot's card.",
  );
  const element = h("div", { tabindex: -1 }, list, none);
  /** @type {Map<string, {element: HTMLElement, update(now: Change): void, stop(): void}>} */
  const items = new Map();

  // Items stay where they are, as a slider may be dragged while a lesson ends.
  function update() {
    const wanted = new Map(
      changes().map((change) => ["text" in change ? JSON.stringify(change) : placeOf(change), change]),
    );
    for (const [key, item] of items) {
      if (wanted.has(key)) continue;
      if (item.element.contains(document.activeElement)) element.focus();
      item.stop();
      item.element.remove();
      items.delete(key);
    }
    [...wanted].forEach(([key, change], place) => {
      const item = items.get(key) ?? itemFor(change, shown);
      items.set(key, item);
      if (list.children[place] !== item.element) list.insertBefore(item.element, list.children[place] ?? null);
      item.update(change);
    });
    none.hidden = wanted.size > 0;
  }

  return { element, update, stop: () => items.forEach((item) => item.stop()) };
}
