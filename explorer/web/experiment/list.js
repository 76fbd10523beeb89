// The changes that have been made: a slider for each gain, and for each lesson the slots that hold it.

import { go } from "../address.js";
import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { visible } from "../format.js";
import { live } from "../live.js";
import { headLink } from "../prompt/attribution.js";
import { prompt } from "../prompt/box.js";
import { firing } from "../slots/firing.js";
import { empty, note, row, slotLink } from "../widgets.js";
import { changes, setChanges } from "./changes.js";

/** @typedef {import("../types.js").Model} Model */

/** The slider's stops. The box beside it takes any gain. */
const stops = [-50, -20, -10, -5, -2, -1, 0, 0.5, 1, 1.5, 2, 3, 5, 7, 10, 15, 20, 30, 50, 100, 200];

/** @type {(place: number, label: string) => HTMLElement} */
const remover = (place, label) =>
  h("button", { class: "small", onclick: () => setChanges(changes().toSpliced(place, 1)) }, label);

/**
 * @param {import("../types.js").Gain} change
 * @param {number} place
 */
function gainItem(change, place) {
  const name = (change.kind === "slot" ? slotLink : headLink)(change.layer, change.index);
  let drags = 0;
  /** @type {(gain: number, gesture?: string) => void} */
  const set = (gain, gesture) => setChanges(changes().with(place, { ...change, gain }), { gesture });
  const slider = h("input", {
    type: "range",
    max: stops.length - 1,
    "aria-label": `Slide the gain of ${name.textContent}`,
    oninput: () => set(stops[slider.valueAsNumber], `gain ${place} ${drags}`),
    onchange: () => drags++,
  });
  const box = h("input", {
    type: "number",
    step: "any",
    "aria-label": `Gain of ${name.textContent}`,
    onchange: () => Number.isFinite(box.valueAsNumber) && set(box.valueAsNumber),
  });

  function update() {
    const { gain } = /** @type {import("../types.js").Gain} */ (changes()[place]);
    box.value = slider.ariaValueText = String(gain);
    slider.value = String(
      Math.max(
        0,
        stops.findLastIndex((stop) => stop <= gain),
      ),
    );
  }

  const element = h("li", {}, row(h("span", {}, name), remover(place, "Remove")), row(slider, "×", box));
  return { element, update, stop() {} };
}

/**
 * @param {import("../types.js").Lesson} lesson
 * @param {number} place
 * @param {Model} model
 */
function lessonItem(lesson, place, model) {
  const outcome = live(
    "Teaching",
    async (/** @type {{prompt: string, changes: object[]}} */ request, signal) => {
      const which = changes()
        .slice(0, place)
        .filter((change) => !("gain" in change)).length;
      const { memories, held } = await call("lessons", { changes: request.changes }, signal);
      const taught = { ...memories[which], held: held[which] };
      return {
        taught,
        fired: await call("activations", { ...request, layer: taught.layer, slots: taught.slots }, signal),
      };
    },
    ({ taught: { layer, slots, held, continuation }, fired }) => [
      h("p", {}, h("code", {}, visible(lesson.prompt), h("b", {}, visible(continuation)))),
      note(
        held ? "It holds, in " : h("b", {}, "It does not hold. It is in "),
        slotLink(layer, slots[0]),
        slots.length > 1 && ` and ${slots.length - 1} more`,
        ". Below is the activation on each token of your prompt: 0 is silent, and anything else is firing.",
      ),
      firing(fired, 1),
    ],
  );
  const ask = h(
    "button",
    { class: "small", onclick: () => go({ prompt: lesson.prompt, at: null, node: null, root: null }) },
    "Ask it",
  );
  return {
    element: h("li", {}, row(h("b", {}, `Taught ${lesson.kind}`), ask, remover(place, "Forget")), outcome.element),
    update: () => outcome.show({ prompt: prompt(model), changes: changes() }),
    stop: outcome.stop,
  };
}

/** @param {Model} model */
export function changeList(model) {
  const element = h("div");
  let drawn = "";
  /** @type {{element: HTMLElement, update(): void, stop(): void}[]} */
  let items = [];
  const stop = () => items.forEach((item) => item.stop());

  function update() {
    // A slider that is being dragged must stay the same element.
    const shape = JSON.stringify(changes().map((change) => ({ ...change, gain: 0 })));
    if (shape !== drawn) {
      drawn = shape;
      stop();
      items = changes().map((change, place) =>
        "gain" in change ? gainItem(change, place) : lessonItem(change, place, model),
      );
      const list = h("ul", { class: "changes" }, ...items.map((item) => item.element));
      fill(element, items.length ? list : empty("No changes yet. Add one below, or from any slot's card."));
    }
    for (const item of items) item.update();
  }

  return { element, update, stop };
}
