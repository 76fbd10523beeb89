// The prompt and its tokens, above every view that asks about them.

import { get, getNumber, go } from "../address.js";
import { call } from "../api.js";
import { h, roving } from "../dom.js";
import { changes } from "../experiment/changes.js";
import { spelled, visible } from "../format.js";
import { live } from "../live.js";
import { bindText, field, note } from "../widgets.js";

/** @typedef {import("../types.js").Model} Model */

/** What stops making sense when the prompt changes. */
const resets = { at: null, node: null, root: null };

/** @param {Model} model */
export const prompt = (model) => get("prompt") ?? model.examples[0];

/**
 * The part of a request that says what is asked about.
 * @param {Model} model
 */
export const query = (model) => ({ prompt: prompt(model), position: getNumber("at"), changes: changes() });

/**
 * @param {import("../types.js").Tokens} result
 * @param {boolean} choosing Whether a click picks the position to look at.
 */
function strip({ tokens, start, dropped }, choosing) {
  const last = tokens.length - 1;
  const at = (choosing ? getNumber("at") : undefined) ?? last;
  const buttons = tokens.map(({ token, token_id }, i) => {
    const onclick = () => go({ at: i === last ? null : i });
    const title = `position ${i}, token ${token_id}`;
    return h("button", { onclick, title, "data-key": i, "aria-pressed": i === at }, spelled(token));
  });
  return [
    roving(h("div", { class: "strip", role: "group", "aria-label": "Tokens", inert: !choosing }, buttons)),
    note(
      `The model reads it as ${tokens.length} ${last ? "tokens" : "token"}${start ? ", with its start token first" : ""}. `,
      "␣ is a space, and ↵ a newline.",
      choosing && " Click one to ask what follows it.",
      Boolean(dropped) && h("b", {}, ` The first ${dropped} tokens do not fit its context, and are left out.`),
    ),
  ];
}

/** @param {Model} model */
export function promptBox(model) {
  const text = h("textarea", { rows: 2, spellcheck: "false", placeholder: "Type some text for the model to continue" });
  const sync = bindText(text, "prompt", { initial: model.examples[0], resets });
  const examples = model.examples.map((example) => {
    const onclick = () => go({ ...resets, prompt: example, token: null, versus: null });
    return h(
      "button",
      { class: "small", onclick },
      visible(example.length > 26 ? `${example.slice(0, 24)}…` : example),
    );
  });
  let choosing = true;
  const tokens = live(
    "Reading the prompt",
    (/** @type {object} */ request, signal) => call("tokens", request, signal),
    (result) => strip(result, choosing),
  );
  const read = h("div", { class: "field" }, h("span", {}, "Tokens"), tokens.element);
  const typed = h("div", { class: "stack" }, field("Prompt", text), h("div", { class: "row" }, note("Try"), examples));

  /** @param {boolean} choosesPosition */
  function update(choosesPosition) {
    choosing = choosesPosition;
    sync();
    read.hidden = !prompt(model);
    if (prompt(model)) tokens.show({ prompt: prompt(model) });
  }

  return { element: h("section", { class: "panel prompt-box", "aria-label": "Prompt" }, typed, read), update };
}
