// The drawer that shows the card named in the address, over any view.

import { get, go } from "../address.js";
import { fill, h } from "../dom.js";

/**
 * @param {(layer: number, slot: number) => import("../dom.js").Children} draw
 * @param {() => void} [onclose]
 */
export function drawer(draw, onclose) {
  const title = h("h2", { id: "drawer-title" });
  const body = h("div", { class: "stack" });
  const close = () => go({ card: null });
  /** @type {HTMLDialogElement} */
  const element = h(
    "dialog",
    {
      class: "drawer",
      "aria-labelledby": title.id,
      onclose,
      oncancel: close,
      onclick: (event) => event.target === element && close(),
    },
    h("div", { class: "stack" }, h("header", {}, title, h("button", { onclick: close }, "Close")), body),
  );

  let opener = "";

  function update() {
    const [, layer, slot] = /^(\d+):(\d+)$/.exec(get("card") ?? "") ?? [];
    if (!slot) return dismiss();
    opener = `slot ${layer}:${slot}`;
    fill(title, `Slot ${slot} of layer ${layer}`);
    fill(body, draw(Number(layer), Number(slot)));
    if (!element.open) element.showModal();
  }

  /** The link that opened the card has been drawn again since, so the dialog can't hand the focus back itself. */
  function dismiss() {
    if (!element.open) return;
    element.close();
    const links = /** @type {HTMLElement[]} */ ([...document.querySelectorAll(`main [data-key="${opener}"]`)]);
    links.find((link) => link.checkVisibility())?.focus({ preventScroll: true });
  }

  return { element, update };
}
