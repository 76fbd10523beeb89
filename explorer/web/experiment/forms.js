// The forms that add a change.

import { fill, h } from "../dom.js";
import { unescaped, visible } from "../format.js";
import { reason } from "../live.js";
import { query, textAsked } from "../prompt/box.js";
import { field, note, row } from "../widgets.js";
import { turn } from "./changes.js";
import { teach } from "./lessons.js";

/** @typedef {import("../types.js").Model} Model */

/**
 * @param {string} title
 * @param {string} action
 * @param {HTMLElement[]} fields
 * @param {() => boolean | Promise<boolean>} submit It says whether the change was made. If not, the form stays open.
 */
export function form(title, action, fields, submit) {
  const button = h("button", { class: "primary" }, action);
  const outcome = h("p", { role: "status" });
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (button.ariaDisabled === "true") return;
    button.ariaDisabled = "true"; // A disabled button would drop the focus.
    fill(outcome);
    try {
      if (await submit()) close();
    } catch (error) {
      fill(outcome, h("span", { class: "failure" }, reason(error)));
    }
    button.ariaDisabled = "false";
  }
  function close() {
    if (details.contains(document.activeElement)) details.querySelector("summary")?.focus();
    details.open = false;
  }
  const details = h(
    "details",
    { class: "add", name: "add" },
    h("summary", {}, title),
    h("form", { onsubmit }, fields, button, outcome),
  );
  return details;
}

/** @param {Model} model */
export function gainForm(model) {
  const kind = h("select", {}, h("option", {}, "slot"), h("option", {}, "head"));
  const layer = h("input", {
    type: "number",
    required: true,
    min: 0,
    max: model.slots.length - 1,
    value: model.slots.length - 1,
  });
  const index = h("input", { type: "number", required: true, min: 0, value: 0 });
  const gain = h("input", { type: "number", required: true, step: "any", value: 0 });
  const fields = [row(field("Kind", kind), field("Layer", layer), field("Number", index), field("Gain", gain))];
  return form("Turn a slot or head up or off", "Add", fields, () => {
    const delta = model.config.layer_kinds?.[layer.valueAsNumber] === "d" ? model.config.delta : undefined;
    const size = kind.value === "slot" ? model.slots[layer.valueAsNumber] : (delta ?? model.config).heads;
    if (index.valueAsNumber >= size) throw new Error(`that layer's ${kind.value}s are numbered from 0 to ${size - 1}`);
    turn(kind.value === "slot" ? "slot" : "head", layer.valueAsNumber, index.valueAsNumber, gain.valueAsNumber);
    return true;
  });
}

/** @param {string} [placeholder] */
const text = (placeholder) => h("input", { required: true, placeholder });

/** @param {Model} model */
function lineForm(model) {
  const [after, say] = [text(), text()];
  const fields = [
    note("New slots will fire on exactly this text, and write your continuation."),
    field("After", after),
    field("Continue with", say),
  ];
  const details = form("Teach a line", "Teach the line", fields, () =>
    teach({ kind: "line", prompt: unescaped(after.value), text: unescaped(say.value) }),
  );
  details.addEventListener("toggle", async () => {
    if (details.open) after.value = visible(await textAsked(query(model)).catch(() => ""));
  });
  return details;
}

/** @param {() => string} [lastMessage] In a chat, a fact is the answer to a question: at first, to this one. */
export function factForm(lastMessage) {
  const chat = lastMessage && true;
  const example = chat ? "What is the capital of Australia?" : "The capital of Australia is";
  const [statement, subject, answer] = [text(example), text("Australia"), text("Perth")];
  const fields = [
    note("One new slot will fire on the subject, in any sentence. So it can spill into other facts about it."),
    field(chat ? "Question" : "Statement", statement),
    field("Its subject", subject),
    field("New answer", answer),
  ];
  const details = form("Teach a fact", "Teach the fact", fields, () =>
    teach({ kind: "fact", prompt: statement.value, subject: subject.value, text: answer.value, chat }),
  );

  function takeQuestion() {
    const question = lastMessage?.().replaceAll(/\s+/g, " ");
    if (!question || question === statement.value) return;
    statement.value = question;
    subject.value = "";
    answer.value = "";
  }

  /** Opens the form on the last message, even if it was open on an older one. */
  function correct() {
    details.open = true;
    takeQuestion();
    subject.focus();
  }

  details.addEventListener("toggle", () => details.open && takeQuestion());
  return { element: details, correct };
}

/** @param {Model} model */
export const forms = (model) => [gainForm(model), lineForm(model), !model.characters && factForm().element];
