// The prompt and its tokens, above every view that asks about them.

import { get, getNumber, go } from "../address.js";
import { call, calling } from "../api.js";
import { h, roving } from "../dom.js";
import { changes } from "../experiment/changes.js";
import { spelled, visible } from "../format.js";
import { live } from "../live.js";
import { bindText, field, note } from "../widgets.js";

/** @typedef {import("../types.js").Model} Model */

/** What stops making sense when another prediction is asked about. */
const resets = { at: null, token: null, versus: null, node: null, root: null };
/**
 * A token of a chat is asked about by the ids before it, since their text might be cut into other tokens.
 * The address also names its side, and the stamp of the reply that it is "within".
 */
const retyped = { ...resets, ids: null, side: null, within: null };

/**
 * The update that asks about a new prompt.
 * @param {string} prompt
 */
export const asking = (prompt) => ({ ...retyped, prompt });

/** @param {Model} model */
export const prompt = (model) => get("prompt") ?? model.examples[0];

/** The ids that stand in for the prompt, if any do. */
export const ids = () => get("ids")?.split(".").map(Number);

/**
 * @param {Model} model
 * @returns {import("../types.js").Text}
 */
export const text = (model) => (ids() ? { token_ids: ids() } : { prompt: prompt(model) });

/** The changes that the question is put with: none, if it is about the original model's reply. */
export const changesAsked = () => (get("side") === "original" ? [] : changes());

/**
 * The part of a request that says what is asked about.
 * @param {Model} model
 * @returns {import("../types.js").Query}
 */
export const query = (model) => ({ ...text(model), position: getNumber("at"), changes: changesAsked() });

/**
 * The part of a prompt that a position is asked about.
 * @param {import("../types.js").Query} query
 * @param {AbortSignal} [signal]
 */
export async function textAsked({ prompt, token_ids, position }, signal) {
  if (prompt !== undefined && position === undefined) return prompt;
  const read = await call("tokens", { prompt, token_ids }, signal);
  return spellings(read)
    .slice(Number(read.start), (position ?? Infinity) + 1)
    .join("");
}

/**
 * Each token's text, where a character that spans tokens goes whole to the last of them.
 * @param {import("../types.js").Tokens} read
 */
export function spellings({ text, ends }) {
  const [bytes, decoder] = [new TextEncoder().encode(text), new TextDecoder("utf-8", { ignoreBOM: true })];
  return ends.map((end, i) => decoder.decode(bytes.subarray(ends[i - 1], end), { stream: true }));
}

/**
 * A token's text, or the whole characters that it is a part of.
 * @param {import("../types.js").Tokens} read
 * @param {number} position
 */
function legible({ tokens, text, ends }, position) {
  if (!tokens[position].token.includes("\ufffd")) return tokens[position].token;
  const bytes = new TextEncoder().encode(text);
  const continues = (/** @type {number} */ at) => bytes[at] >> 6 === 0b10;
  let [from, to] = [ends[position - 1] ?? 0, ends[position]];
  while (continues(from)) from--;
  while (continues(to)) to++;
  return new TextDecoder().decode(bytes.subarray(from, to)) || tokens[position].token;
}

/** @param {import("../types.js").Tokens} result */
function strip(result) {
  const { tokens, start, dropped } = result;
  const last = tokens.length - 1;
  const at = getNumber("at") ?? last;
  const buttons = tokens.map(({ token_id }, i) => {
    const onclick = () => i === at || go({ ...resets, at: i === last ? null : i });
    const title = `position ${i}, token ${token_id}`;
    return h("button", { onclick, title, "data-key": i, "aria-pressed": i === at }, spelled(legible(result, i)));
  });
  const list = roving(h("div", { class: "strip", role: "group", "aria-label": "Tokens" }, buttons));
  // A long prompt scrolls, and should show the token that is asked about.
  queueMicrotask(() => (list.scrollTop = (buttons[at]?.offsetTop ?? 0) - list.clientHeight / 2));
  return [
    list,
    note(
      `The model reads it as ${tokens.length} ${last ? "tokens" : "token"}${start ? ", with its start token first" : ""}. `,
      "␣ is a space, and ↵ a newline. Click one to ask what follows it.",
      Boolean(dropped) && h("b", {}, ` The first ${dropped} tokens do not fit its context, and are left out.`),
    ),
  ];
}

/** @param {Model} model */
export function promptBox(model) {
  const area = h("textarea", { rows: 2, spellcheck: "false", placeholder: "Type some text for the model to continue" });
  const sync = bindText(area, "prompt", { initial: model.examples[0], resets: retyped });
  const examples = model.examples.map((example) => {
    const onclick = () => go(asking(example));
    return h(
      "button",
      { class: "small", onclick },
      visible(example.length > 26 ? `${example.slice(0, 24)}…` : example),
    );
  });
  const tokens = live("Reading the prompt", calling("tokens"), strip, ["at"]);
  const read = h("div", { class: "field" }, h("span", {}, "Tokens"), tokens.element);
  const typed = h("div", { class: "stack" }, field("Prompt", area), h("div", { class: "row" }, note("Try"), examples));

  function update() {
    sync();
    read.hidden = !prompt(model);
    if (prompt(model)) tokens.show(text(model));
  }

  return { element: h("section", { class: "panel prompt-box", "aria-label": "Prompt" }, typed, read), update };
}
