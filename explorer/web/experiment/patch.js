// Saves the changes as a patch, and gives the command that uses it.

import { call, send } from "../api.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { textAsked } from "../prompt/box.js";
import { note } from "../widgets.js";
import { changes } from "./changes.js";

/** @import { Generation, Model } from "../types.js" */

const file = "changes.patch";

/**
 * A word as a POSIX shell needs it.
 * @param {string} word
 */
const quoted = (word) => (/^[\w./:=@+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/**
 * A flag with a text, in the command line's escapes.
 * @param {string} name
 * @param {string} text
 */
function flag(name, text) {
  const escaped = text.replaceAll("\\", "\\\\").replaceAll("\n", "\\n").replaceAll("\t", "\\t");
  return escaped.startsWith("-") ? [`${name}=${escaped}`] : [name, escaped];
}

/**
 * The flags that give a prompt. Token ids have no flag, so they go as their text, with or without a start token.
 * @param {Generation} generation
 * @param {AbortSignal} signal
 */
async function promptFlags(generation, signal) {
  const prompt = await textAsked(generation, signal);
  const { token_ids } = generation;
  if (!token_ids) return flag("--prompt", prompt);
  const wanted = await call("tokens", { token_ids }, signal);
  const usual = await call("tokens", { prompt }, signal);
  return [...flag("--prompt", prompt), ...(wanted.start === usual.start ? [] : [`--bos=${wanted.start}`])];
}

/**
 * The command line that writes what the page shows. A chat's earlier turns are piped in, so it needs no second file.
 * @param {Model} model
 * @param {Generation} generation
 * @param {AbortSignal} signal
 */
async function commandFor(model, generation, signal) {
  const { system, messages, tokens, think_tokens, temperature, seed, chat_template_kwargs } = generation;
  const thinking = chat_template_kwargs ? [`--think=${chat_template_kwargs.enable_thinking}`] : [];
  const served = (model.flags ?? []).filter((word) => !(chat_template_kwargs && word.startsWith("--think=")));
  const words = ["yatbox", "generate", ...served, ...thinking, "--patch", file];
  words.push("--tokens", `${tokens}`, "--temperature", `${temperature}`);
  if (think_tokens) words.push("--think-tokens", `${think_tokens}`);
  if (temperature > 0) words.push("--seed", `${seed}`);
  if (system) words.push(...flag("--system", system));
  const line = (/** @type {string[]} */ more) => [...words, ...more].map(quoted).join(" ");
  if (!messages) return line(await promptFlags(generation, signal));
  if (messages.length <= 1) return line(["--chat", ...flag("--prompt", messages[0]?.content ?? "Hello")]);
  return `printf %s ${quoted(JSON.stringify(messages))} |\n${line(["--messages", "/dev/stdin"])}`;
}

/**
 * @param {Model} model
 * @param {() => Generation} shown The request for the text that the view shows with the changes.
 */
export function patchSaver(model, shown) {
  /** @type {(request: {changes: import("../types.js").Change[]}, signal: AbortSignal) => Promise<void>} */
  async function download({ changes }, signal) {
    const href = URL.createObjectURL(await (await send("patch", { changes }, signal)).blob());
    h("a", { href, download: file }).click();
    URL.revokeObjectURL(href);
  }

  const saving = live("Making the patch", download, () => undefined);
  const command = live(
    "",
    (/** @type {Generation} */ generation, signal) => commandFor(model, generation, signal),
    (line, { messages }) => [
      note(
        `Move ${file} to the folder in which you started the server. This command then writes `,
        messages?.at(-1)?.role === "assistant" ? "the part of the last reply that Continue added" : "the same text",
        ". Other commands take the same --patch.",
      ),
      h("code", { class: "command" }, line),
    ],
  );
  const element = h("div", { class: "stack" }, saving.element, command.element);
  let savedFor = "";

  function save() {
    savedFor = JSON.stringify(changes());
    saving.forget();
    saving.show({ changes: changes() });
    update();
  }

  /** The command follows the text on the page. The file does not hold later changes, so it goes when they come. */
  function update() {
    element.hidden = savedFor !== JSON.stringify(changes());
    if (!element.hidden) command.show(shown());
  }

  return { element, save, update };
}
