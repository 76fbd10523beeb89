// The changes that have been made: a slider for each gain, and for each lesson the slots that hold it.

import { go } from "../address.js";
import { call } from "../api.js";
import { h } from "../dom.js";
import { visible } from "../format.js";
import { live } from "../live.js";
import { headLink } from "../prompt/attribution.js";
import { onOrOff } from "../slots/firing.js";
import { empty, note, row, slotLink } from "../widgets.js";
import { changes, including, placeOf, setChanges } from "./changes.js";
import { askingFor, memoryOf } from "./lessons.js";

/** @typedef {import("../types.js").Text} Text */

/** The slider's stops. The box beside it takes any gain. */
const stops = [-50, -20, -10, -5, -2, -1, 0, 0.5, 1, 1.5, 2, 3, 5, 7, 10, 15, 20, 30, 50, 100, 200];

/** @typedef {import("../types.js").Change} Change */

/** @type {(change: Change, label: string) => HTMLElement} */
function remover(change, label) {
  const onclick = () => setChanges(changes().filter((other) => placeOf(other) !== placeOf(change)));
  return h("button", { class: "small", onclick }, label);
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
    box.value = slider.ariaValueText = String(gain);
    slider.value = String(
      Math.max(
        0,
        stops.findLastIndex((stop) => stop <= gain),
      ),
    );
  }

  const element = h("li", {}, row(h("span", {}, name), remover(change, "Remove")), row(slider, "×", box));
  return { element, update, stop() {} };
}

/**
 * @param {import("../types.js").Lesson} lesson
 * @param {() => Text} asked
 */
function lessonItem(lesson, asked) {
  const outcome = live(
    "Teaching",
    async (/** @type {Text & {changes: Change[]}} */ request, signal) => {
      const taught = await memoryOf(lesson, request.changes, signal);
      const where = { ...request, layer: taught.layer, slots: taught.slots };
      return { taught, fired: request.messages?.length !== 0 && (await call("activations", where, signal)) };
    },
    ({ taught: { layer, slots, held, continuation, replaces }, fired }) => [
      h("p", {}, h("code", {}, visible(lesson.prompt), lesson.chat && " → ", h("b", {}, visible(continuation)))),
      note(
        held ? "It holds, in " : h("b", {}, "It does not hold. It is in "),
        slotLink(layer, slots[0]),
        slots.length > 1 && ` and ${slots.length - 1} more`,
        ".",
        replaces && h("b", {}, " It takes the place of a memory that the model came with."),
      ),
      fired && onOrOff(fired),
    ],
  );
  const ask = h("button", { class: "small", onclick: () => go(askingFor(lesson)) }, "Ask it");
  return {
    element: h("li", {}, row(h("b", {}, `Taught ${lesson.kind}`), ask, remover(lesson, "Forget")), outcome.element),
    update: () => outcome.show({ ...asked(), changes: changes() }),
    stop: outcome.stop,
  };
}

/** @param {() => Text} asked The text on which to show where lessons fire. */
export function changeList(asked) {
  const list = h("ul", { class: "changes" });
  const none = empty("No changes yet. Add one below, or from any slot's card.");
  const element = h("div", { tabindex: -1 }, list, none);
  /** @type {Map<string, {element: HTMLElement, update(now: Change): void, stop(): void}>} */
  const items = new Map();

  // Items stay where they are, as a slider may be dragged while a lesson ends.
  function update() {
    const wanted = new Map(
      changes().map((change) => ["gain" in change ? placeOf(change) : JSON.stringify(change), change]),
    );
    for (const [key, item] of items) {
      if (wanted.has(key)) continue;
      if (item.element.contains(document.activeElement)) element.focus();
      item.stop();
      item.element.remove();
      items.delete(key);
    }
    [...wanted].forEach(([key, change], place) => {
      const item = items.get(key) ?? ("gain" in change ? gainItem(change) : lessonItem(change, asked));
      items.set(key, item);
      if (list.children[place] !== item.element) list.insertBefore(item.element, list.children[place] ?? null);
      item.update(change);
    });
    none.hidden = wanted.size > 0;
  }

  return { element, update, stop: () => items.forEach((item) => item.stop()) };
}
