// Builds elements. Strings always become text nodes, so nothing from a prompt, corpus or model is read as markup.

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {Child | Child[] | (Child | Child[])[]} Children */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => void)>} Attributes */

/**
 * Makes an HTML element. An attribute named `onclick`, say, is a listener, and one named `--x` a CSS variable.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Children[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return dress(document.createElement(tag), attributes, children);
}

/**
 * Makes an SVG element, as {@link h} does.
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Children[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Children[]} children
 */
function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else if (name.startsWith("aria-") && typeof value === "boolean") element.setAttribute(name, String(value));
    else if (value === true) element.setAttribute(name, "");
    else if (value || value === 0 || value === "") element.setAttribute(name, String(value));
  }
  element.append(...nodes(children));
  return element;
}

/** @param {Children[]} children */
function nodes(children) {
  return children
    .flat(2)
    .filter((child) => child !== false && child !== null && child !== undefined)
    .map((child) => (child instanceof Node ? child : String(child)));
}

/** @param {Element} control */
const identity = (control) =>
  control.getAttribute("data-key") ?? control.ariaLabel ?? control.tagName + control.textContent;

/**
 * Replaces an element's children. The focus moves to the new control that has the same `data-key`, or else
 * the same name. If there is none the element itself takes it, so that Tab goes on from there.
 * @param {HTMLElement} element
 * @param {Children[]} children
 */
export function fill(element, ...children) {
  const next = nodes(children);
  // Taking the same nodes out and putting them back would drop a click that is under way.
  if (next.length === element.childNodes.length && next.every((node, i) => node === element.childNodes[i])) return;
  const focused = document.activeElement;
  const within = focused && focused !== element && element.contains(focused);
  element.replaceChildren(...next);
  if (!within) return;
  const controls = /** @type {HTMLElement[]} */ ([...element.querySelectorAll("a, :enabled, summary, [tabindex]")]);
  const heir = controls.find((control) => identity(control) === identity(focused));
  if (!heir) element.tabIndex = -1;
  (heir ?? element).focus({ preventScroll: true });
}

/**
 * Makes a group of controls one stop for the Tab key, with the arrow keys moving inside it.
 * @template {HTMLElement | SVGElement} E
 * @param {E} group
 */
export function roving(group) {
  const present = () => /** @type {HTMLElement[]} */ ([...group.querySelectorAll("[data-key]")]);
  const members = present();
  const first = members.find((member) => member.getAttribute("aria-pressed") === "true") ?? members[0];
  for (const member of members) member.tabIndex = member === first ? 0 : -1;
  group.addEventListener("keydown", (event) => {
    const members = present();
    const at = members.findIndex((member) => member === event.target);
    /** @type {Record<string, number>} */
    const moves = { ArrowLeft: at - 1, ArrowUp: at - 1, ArrowRight: at + 1, ArrowDown: at + 1, Home: 0 };
    moves.End = members.length - 1;
    const next = members[moves[/** @type {KeyboardEvent} */ (event).key]];
    if (!next) return;
    event.preventDefault();
    for (const member of members) member.tabIndex = member === next ? 0 : -1;
    next.focus();
  });
  return group;
}
