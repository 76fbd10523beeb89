// The small pieces that every view is made of.

import { get, go, href } from "./address.js";
import { h } from "./dom.js";
import { decimals, percent, signed, spelled, visible } from "./format.js";

/** @typedef {import("./dom.js").Children} Children */
/** @typedef {import("./address.js").Update} Update */

/**
 * @param {string} title
 * @param {Children} explanation How to read it, for a newcomer.
 * @param {Children[]} body
 */
export function panel(title, explanation, ...body) {
  return h("section", { class: "panel", "aria-label": title }, h("h2", {}, title), note(explanation), ...body);
}

/** @param {Children[]} children */
export const note = (...children) => h("p", { class: "note" }, ...children);

/** @param {Children[]} children */
export const empty = (...children) => h("p", { class: "empty" }, ...children);

/** @param {Children[]} children */
export const row = (...children) => h("div", { class: "row" }, ...children);

/**
 * @param {string} name
 * @param {() => void} onclick
 * @param {import("./dom.js").Attributes} [attributes]
 */
export const smallButton = (name, onclick, attributes) =>
  h("button", { class: "small", type: "button", onclick, ...attributes }, name);

/** @param {string} text */
export const token = (text) => h("bdi", { class: "token" }, spelled(text));

/**
 * What a slot or group fires on and what it writes, or a user's name for it.
 * @param {string} text
 */
export const label = (text) => h("bdi", { class: text === "unclear" ? "label unclear" : "label" }, visible(text));

/**
 * @param {"up" | "down" | "share"} colour
 * @param {string} meaning
 */
export const key = (colour, meaning) => h("span", { class: `key ${colour}` }, meaning);

/**
 * The attributes that tint an element by a value's sign and size.
 * @param {number} value
 * @param {number} full The size at which the tint is deepest.
 */
export function tint(value, full) {
  return {
    class: `tint ${value < 0 ? "down" : "up"}`,
    "--size": Math.min(Math.abs(value) / (full || 1), 1).toFixed(3),
  };
}

/**
 * A link within the page. Its update applies to the state at the time of the click.
 * @param {Update} update
 * @param {import("./dom.js").Attributes} attributes
 * @param {Children[]} children
 */
export function link(update, attributes, ...children) {
  const anchor = h("a", { href: href(update), ...attributes }, ...children);
  for (const event of ["pointerdown", "focus", "click"])
    anchor.addEventListener(event, () => (anchor.href = href(update)));
  return anchor;
}

/**
 * A slot's name, which opens its card.
 * @param {number} layer
 * @param {number} slot
 * @param {number} [activation] What the slot does where the link is. The card leads with its sign.
 */
export function slotLink(layer, slot, activation = 0) {
  const name = `${layer}:${slot}`;
  const opening = { card: name, sign: Math.sign(activation) || null };
  return link(opening, { class: "slot", "data-key": `slot ${name}` }, `slot ${name}`);
}

/**
 * A bar for a share from 0 to 1, and its number.
 * @param {number} share
 */
export function shareBar(share) {
  return [h("span", { class: "bar share", "--size": share }), h("span", { class: "number" }, percent(share))];
}

/**
 * A bar to the left or right of a centre line, and its number.
 * @param {number} value
 * @param {number} full
 */
export function signedBar(value, full) {
  const bar = h("span", { class: `bar signed ${value < 0 ? "down" : "up"}`, "--size": Math.abs(value) / (full || 1) });
  return [bar, h("span", { class: "number" }, signed(value, decimals(full || 1)))];
}

/**
 * Labelled signed bars on one scale.
 * @param {string} name
 * @param {{label: Children, value: number}[]} entries
 */
export function signedBars(name, entries) {
  const full = Math.max(...entries.map(({ value }) => Math.abs(value)));
  const items = entries.map((entry) => h("li", {}, h("span", {}, entry.label), signedBar(entry.value, full)));
  return h("ul", { class: "bars", "aria-label": name }, items);
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export const field = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

/**
 * A menu that is an entry of the address. The view calls sync when the address changes.
 * @param {string} label
 * @param {string} entry
 * @param {(readonly [string | number, string])[]} options Each is a value and its label.
 * @param {{initial?: string | number, resets?: Update | (() => Update)}} [settings]
 */
export function menu(label, entry, options, { initial = options[0][0], resets = {} } = {}) {
  const onchange = () => go({ ...(typeof resets === "function" ? resets() : resets), [entry]: select.value });
  const select = h("select", { onchange }, ...options.map(([value, text]) => h("option", { value }, text)));
  const value = () => String(options.find(([value]) => String(value) === get(entry))?.[0] ?? initial);
  return { element: field(label, select), value, sync: () => void (select.value = value()) };
}

/**
 * Keeps a text control and an entry of the address alike, and returns the function that the view calls to sync them.
 * @param {HTMLInputElement | HTMLTextAreaElement} control
 * @param {string} entry
 * @param {{initial?: string, resets?: Update}} [settings]
 */
export function bindText(control, entry, { initial = "", resets = {} } = {}) {
  const pause = 200; // milliseconds after the last key
  let typing = 0;
  const commit = () => {
    if (!typing) return;
    clearTimeout(typing);
    typing = 0;
    go({ ...resets, [entry]: control.value }, entry);
  };
  control.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(commit, pause);
  });
  control.addEventListener("change", commit);
  return () => {
    const text = get(entry) ?? initial;
    if (!typing && control.value !== text) control.value = text;
  };
}
