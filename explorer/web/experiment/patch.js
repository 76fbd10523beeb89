// Saves the changes as a patch, and gives the command that uses it.

import { send } from "../api.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { query, textAsked } from "../prompt/box.js";
import { note } from "../widgets.js";

const file = "changes.patch";

/**
 * A word as a POSIX shell needs it.
 * @param {string} word
 */
const quoted = (word) => (/^[\w./:=@+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** @param {import("../types.js").Model} model */
export function patchSaver(model) {
  /** @type {(request: ReturnType<typeof query> & {at: number}, signal: AbortSignal) => Promise<string>} */
  async function download(request, signal) {
    const href = URL.createObjectURL(await (await send("patch", { changes: request.changes }, signal)).blob());
    h("a", { href, download: file }).click();
    URL.revokeObjectURL(href);
    const text = await textAsked(request, signal);
    const prompt = text.replaceAll("\\", "\\\\").replaceAll("\n", "\\n").replaceAll("\t", "\\t");
    const asked = prompt.startsWith("-") ? [`--prompt=${prompt}`] : ["--prompt", prompt];
    return ["yatbox", "generate", ...(model.flags ?? []), "--patch", file, ...asked].map(quoted).join(" ");
  }

  const saved = live("Making the patch", download, (command) => [
    note("Move it to the folder in which you started the server, and run this. Other commands take the same flags."),
    h("code", { class: "command" }, command),
  ]);
  let savedFor = "";

  function save() {
    savedFor = JSON.stringify(query(model).changes);
    saved.element.hidden = false;
    saved.show({ ...query(model), at: Date.now() });
  }

  /** The file does not hold later changes, so its command goes when they come. */
  const update = () => void (saved.element.hidden = savedFor !== JSON.stringify(query(model).changes));
  return { element: saved.element, save, update };
}
