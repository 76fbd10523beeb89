// The panel in which changes are made, undone and saved.

import { canUndo, get } from "../address.js";
import { fill, h } from "../dom.js";
import { visible } from "../format.js";
import { note, panel, row } from "../widgets.js";
import { changes, served, setChanges, undoChange } from "./changes.js";
import { changeList } from "./list.js";
import { lessonUnderWay } from "./lessons.js";
import { patchSaver } from "./patch.js";

/**
 * What a view shows, which its changes are judged on.
 * @typedef {object} Shown
 * @property {() => import("../types.js").Text} text The text on which to mark where lessons fire.
 * @property {() => import("../types.js").Generation} generation The request for what the changed model writes.
 * @property {(question: string) => string | undefined} [replyTo] That model's last reply to a question, in a chat.
 */

/**
 * @param {import("../types.js").Model} model
 * @param {Shown} shown
 * @param {import("../dom.js").Children} forms
 */
export function changesPanel(model, shown, forms) {
  const list = changeList(model, shown);
  const patch = patchSaver(model, shown.generation);
  const flags = served(model).map((flag) => [h("code", {}, visible(flag)), " "]);
  const replaced = h("p", { class: "banner", role: "status" });
  const back = h("button", { onclick: undoChange }, "Undo");
  const clear = h("button", { onclick: () => setChanges([]) }, "Clear");
  const download = h("button", { onclick: patch.save }, "Download patch");
  const element = panel(
    "Changes",
    "A gain multiplies what a slot or head writes: 0 is off, and 1 is unchanged. The model's file is never touched.",
    flags.length > 0 && note("The server was started with ", ...flags, "and so every result here has that applied."),
    replaced,
    list.element,
    forms,
    lessonUnderWay(),
    row(back, clear, download),
    patch.element,
  );

  function update() {
    list.update();
    patch.update();
    replaced.hidden = !get("replaced");
    fill(replaced, `Your last change replaced ${visible(get("replaced") ?? "")}. Undo brings that back.`);
    back.ariaDisabled = String(!canUndo()); // A disabled button would drop the focus.
    clear.ariaDisabled = String(changes().length === 0);
    download.disabled = changes().length === 0;
  }

  return { element, update, stop: list.stop };
}
