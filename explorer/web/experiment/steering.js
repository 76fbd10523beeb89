// Steering from a few examples: the form that finds a direction, and the slider that sets its strength.

import { call } from "../api.js";
import { h } from "../dom.js";
import { visible } from "../format.js";
import { field, note, row, smallButton } from "../widgets.js";
import { add, including, placeOf, setChanges } from "./changes.js";
import { form } from "./forms.js";

/** @import { Change, Steering } from "../types.js" */

const plain = [
  "The shop opens at nine in the morning.",
  "We walked along the river after lunch.",
  "You can take the train to the city.",
  "This book is about the history of the sea.",
  "It will rain tomorrow, so bring a coat.",
  "My brother is learning to cook.",
];

/** Counterparts of the plain replies. A language model wrote them all. */
const ready = {
  excited: [
    "Wow, the shop opens at nine! That's amazing!",
    "Oh, I loved our wonderful walk by the river!",
    "Yay, you can take the train! How exciting!",
    "What a fantastic book about the sea! I love it!",
    "Hooray, rain tomorrow! It will be so much fun!",
    "My brother is learning to cook! Isn't that awesome?",
  ],
  gloomy: [
    "Sadly, the dreary shop opens at nine, and nobody cares.",
    "We trudged along the grey river, lonely and miserable.",
    "You can take the train, though it is all hopeless.",
    "This bleak book about the sea fills me with sorrow.",
    "It will rain tomorrow, cold and sad as always.",
    "My poor brother tries to cook, and fails in despair.",
  ],
};

/** @param {HTMLTextAreaElement} area */
const linesOf = (area) =>
  area.value
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

export function steeringForm() {
  const name = h("input", { required: true });
  const [like, unlike] = [h("textarea", { rows: 6, required: true }), h("textarea", { rows: 6, required: true })];

  /** @param {[string, string[]]} example */
  function take([title, replies]) {
    name.value = title;
    like.value = replies.join("\n");
    unlike.value = plain.join("\n");
  }
  take(Object.entries(ready)[0]);

  const offers = Object.entries(ready).map((example) => smallButton(example[0], () => take(example)));
  const fields = [
    note("Give five or more replies of the kind that you want, one on a line, and a plain version of each."),
    row(note("Or start from"), offers),
    field("Name", name),
    field("More like these", like),
    field("Less like these", unlike),
  ];
  const element = form("Steer it with examples", "Steer", fields, async () => {
    /** @type {Steering} */
    const change = { kind: "direction", name: name.value, like: linesOf(like), unlike: linesOf(unlike), strength: 1 };
    await call("lessons", { changes: including(change) }); // Examples that are refused then cost nothing.
    add(change, {});
    return true;
  });

  function open() {
    element.open = true;
    name.focus();
    element.scrollIntoView({ block: "nearest" });
  }

  return { element, open };
}

/**
 * @param {Steering} change
 * @param {HTMLElement} remover
 */
export function steeringItem(change, remover) {
  let drags = 0;
  const shown = h("output");
  const slider = h("input", {
    type: "range",
    min: -2,
    max: 3,
    step: 0.25,
    "aria-label": `Strength of ${change.name}`,
    oninput: () => setChanges(including({ ...change, strength: slider.valueAsNumber }), { gesture: gesture() }),
    onchange: () => drags++,
  });
  const gesture = () => `${placeOf(change)} ${drags}`;

  /** @param {Change} now */
  function update(now) {
    change = /** @type {Steering} */ (now);
    slider.value = String(change.strength);
    shown.value = String(change.strength);
  }

  const title = h("b", {}, `Steering: ${visible(change.name)}`);
  const help = note("0 is off, and under 0 steers away. Too much turns the text to nonsense.");
  return { element: h("li", {}, row(title, remover), row(slider, "×", shown), help), update, stop() {} };
}
