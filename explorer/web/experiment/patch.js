// Saves the changes as a patch, and gives the command that uses it.

import { getNumber } from "../address.js";
import { send } from "../api.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { textAsked } from "../prompt/box.js";
import { note } from "../widgets.js";
import { changes } from "./changes.js";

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
 * @param {import("../types.js").Model} model
 * @param {() => import("../types.js").Text} text
 */
export function patchSaver(model, text) {
  /** @type {(request: import("../types.js").Query & {at: number}, signal: AbortSignal) => Promise<string>} */
  async function download(request, signal) {
    const href = URL.createObjectURL(await (await send("patch", { changes: request.changes }, signal)).blob());
    h("a", { href, download: file }).click();
    URL.revokeObjectURL(href);
    const { messages, system } = request;
    const question = messages
      ? [
          "--chat",
          ...(system ? flag("--system", system) : []),
          ...flag("--prompt", messages.at(-1)?.content ?? "Hello"),
        ]
      : flag("--prompt", await textAsked(request, signal));
    return ["yatbox", "generate", ...(model.flags ?? []), "--patch", file, ...question].map(quoted).join(" ");
  }

  const saved = live("Making the patch", download, (command) => [
    note("Move it to the folder in which you started the server, and run this. Other commands take the same flags."),
    h("code", { class: "command" }, command),
  ]);
  let savedFor = "";

  function save() {
    savedFor = JSON.stringify(changes());
    saved.element.hidden = false;
    saved.show({ ...text(), position: getNumber("at"), changes: changes(), at: Date.now() });
  }

  /** The file does not hold later changes, so its command goes when they come. */
  const update = () => void (saved.element.hidden = savedFor !== JSON.stringify(changes()));
  return { element: saved.element, save, update };
}
