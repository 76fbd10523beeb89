// The drawer that shows the card named in the address, over any view.

import { get, getNumber, go } from "../address.js";
import { fill, h } from "../dom.js";
import { inExpert } from "../format.js";

/**
 * Each opening gets a card of its own, so that nothing of an earlier slot is left to read or press.
 * @param {(slot: number) => number | undefined} expertOf
 * @param {(layer: number, slot: number, sign: number) => {element: HTMLElement, stop?(): void}} open
 */
export function drawer(expertOf, open) {
  const title = h("h2", { id: "drawer-title" });
  const body = h("div", { class: "stack" });
  const close = () => go({ card: null, sign: null });
  /** @type {HTMLDialogElement} */
  const element = h(
    "dialog",
    {
      class: "drawer",
      "aria-labelledby": title.id,
      oncancel: close,
      onclick: (event) => event.target === element && close(),
    },
    h("div", { class: "stack" }, h("header", {}, title, h("button", { onclick: close }, "Close")), body),
  );

  let opener = "";
  let openedSign = 0;
  /** @type {ReturnType<typeof open> | undefined} */
  let card;

  function update() {
    const [, layer, slot] = /^(\d+):(\d+)$/.exec(get("card") ?? "") ?? [];
    if (!slot) return dismiss();
    const sign = Math.sign(getNumber("sign") ?? 0);
    if (card && opener === `slot ${layer}:${slot}` && openedSign === sign) return;
    card?.stop?.();
    opener = `slot ${layer}:${slot}`;
    openedSign = sign;
    card = open(Number(layer), Number(slot), sign);
    fill(title, `Slot ${slot} of layer ${layer}${inExpert(expertOf(Number(slot)))}`);
    fill(body, card.element);
    if (!element.open) element.showModal();
  }

  /** The link that opened the card may have been drawn again, and then the dialog can't hand the focus back. */
  function dismiss() {
    if (!card) return;
    card.stop?.();
    card = undefined;
    element.close();
    if (document.activeElement?.closest("main")) return;
    const links = /** @type {HTMLElement[]} */ ([...document.querySelectorAll(`main [data-key="${opener}"]`)]);
    links.find((link) => link.checkVisibility())?.focus({ preventScroll: true });
  }

  return { element, update };
}
