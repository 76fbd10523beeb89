// The panel in which changes are made, undone and saved.

import { canUndo, get, undo } from "../address.js";
import { fill, h } from "../dom.js";
import { visible } from "../format.js";
import { panel, row } from "../widgets.js";
import { changes, setChanges } from "./changes.js";
import { changeList } from "./list.js";
import { patchSaver } from "./patch.js";

/**
 * @param {import("../types.js").Model} model
 * @param {() => import("../types.js").Text} text What the view is about.
 * @param {import("../dom.js").Children} forms
 */
export function changesPanel(model, text, forms) {
  const list = changeList(text);
  const patch = patchSaver(model, text);
  const replaced = h("p", { class: "banner", role: "status" });
  const back = h("button", { onclick: () => canUndo() && undo() }, "Undo");
  const clear = h("button", { onclick: () => setChanges([]) }, "Clear");
  const download = h("button", { onclick: patch.save }, "Download patch");
  const element = panel(
    "Changes",
    "A gain multiplies what a slot or head writes: 0 is off, and 1 is unchanged. The model's file is never touched.",
    replaced,
    list.element,
    forms,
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
