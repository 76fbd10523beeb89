// One message and the replies to it, with the buttons that edit, retry and continue them.

import { go } from "../address.js";
import { fill, h } from "../dom.js";
import { flowing } from "../format.js";
import { note, row, smallButton } from "../widgets.js";
import { exchanges, revising } from "./messages.js";
import { questionWhereApart, replyText } from "./reply.js";

/** @import { Sampling } from "../types.js" */
/** @import { Exchange, Reply, Side, Turn } from "./messages.js" */
/** @import { Draft } from "./writing.js" */
/** @typedef {ReturnType<typeof import("./writing.js").replyWriter>} Writer */

/** @type {Side[]} */
const allSides = ["base", "original", "changed"];

/** The temperature of a retry, if the menu's is 0, at which the same reply would come again. */
const retryTemperature = 0.8;

/**
 * Enter submits a text box, and Shift+Enter starts a line.
 * @param {() => void} submit
 */
export const onEnter = (submit) => (/** @type {KeyboardEvent} */ event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  submit();
};

/**
 * A button that swaps a text for a box in which to edit it. The box stays as it is while replies are written.
 * @param {string} name What is edited.
 * @param {HTMLElement} shown
 * @param {() => string} read
 * @param {(text: string) => void} save
 * @param {string} explanation
 */
function editor(name, shown, read, save, explanation) {
  const area = h("textarea", { rows: 3, required: true, "aria-label": `The new ${name}`, onkeydown: onEnter(submit) });
  const buttons = row(smallButton("Save", submit), smallButton("Cancel", close), note(explanation));
  const element = h("div", { class: "editor", hidden: true }, area, buttons);
  const button = smallButton("Edit", open, { "aria-label": `Edit this ${name}` });
  area.addEventListener("keydown", (event) => event.key === "Escape" && close());

  function open() {
    if (element.hidden) area.value = read();
    shown.hidden = true;
    element.hidden = false;
    area.focus();
  }

  function close() {
    shown.hidden = false;
    element.hidden = true;
    button.focus();
  }

  function submit() {
    if (!area.reportValidity()) return;
    close();
    if (area.value !== read()) save(area.value);
  }

  return { element, button };
}

/**
 * @param {Reply | undefined} reply
 * @param {Draft | undefined} draft
 */
function describe(reply, draft) {
  if (!draft) return "This waits for the reply above.";
  if (draft.state === "writing") return "Writing…";
  if (draft.state === "failed") return "It broke off.";
  if (reply?.ending === "typed") return "You wrote this reply.";
  if (reply?.ending === "stopped") return "You stopped it.";
  if (reply?.ending === "cut") return "It is cut off at the limit on tokens.";
  return reply?.text === "" ? "The model said nothing." : "";
}

/**
 * @param {number} index
 * @param {string} title
 * @param {Writer} writer
 */
function replyView(index, title, writer) {
  /** @type {Turn | undefined} */
  let turn;
  /** @type {ReturnType<typeof replyText> | undefined} */
  let text;
  const heading = h("h3", {}, title);
  const holder = h("div");
  const status = note();
  const problem = h("span");
  const again = h("button", { onclick: writer.tryAgain }, "Try again");
  const failure = h("p", { class: "failure", role: "alert", hidden: true }, problem, again);
  const edit = editor(
    "reply",
    holder,
    () => (turn && writer.draftOf(turn)?.text) ?? "",
    (typed) => go(revising(index, { typed, continued: undefined })),
    "The model will read this as its own, with your changes or without.",
  );
  const more = smallButton("Continue", () => {
    edit.button.focus(); // This button is about to go.
    if (turn?.reply?.ending === "typed") go(revising(index, { continued: true }));
    else if (turn) writer.goOn(turn);
  });
  const element = h("section", {}, heading, holder, edit.element, failure, row(edit.button, more, status));

  /**
   * @param {Turn | undefined} now There is none while an earlier reply on this side is missing.
   * @param {{compared: boolean, last: boolean}} place
   */
  function update(now, { compared, last }) {
    turn = now;
    heading.hidden = !compared;
    element.ariaLabel = last ? title : `${title}, reply ${index + 1}`;
    draw();
    text?.mark();
  }

  /** @param {string} [told] A failure that the other side shows already. */
  function draw(told) {
    const draft = turn && writer.draftOf(turn);
    if (draft?.pieces !== text?.pieces) {
      text = turn && draft && replyText(turn, draft);
      text?.grow();
      text?.mark();
      fill(holder, text?.element);
    }
    text?.grow();
    const working = draft?.state === "reading" || draft?.state === "writing";
    if (!working) text?.colour();
    element.ariaBusy = String(working);
    status.textContent = describe(turn?.reply, draft);
    problem.textContent = draft?.failure ?? "";
    failure.hidden = !draft?.failure || draft.failure === told;
    edit.button.hidden = !draft;
    more.hidden = working || !turn?.reply || turn.reply.ending === "whole";
    return draft?.failure;
  }

  return { element, update, draw };
}

/**
 * @param {number} index
 * @param {Record<Side, string>} titles
 * @param {Writer} writer
 * @param {() => Sampling} menus
 */
export function exchangeView(index, titles, writer, menus) {
  const said = h("p", { class: "said user" });
  const drawnAt = note();
  const edit = editor(
    "message",
    said,
    () => exchanges()[index].message,
    (message) => go(revising(index, { message, typed: undefined, continued: undefined })),
    "Your later messages stay, and their replies are written again.",
  );

  function retry() {
    const { sampling = menus(), typed } = exchanges()[index];
    if (typed !== undefined) return go(revising(index, { typed: undefined, continued: undefined }));
    const temperature = menus().temperature || retryTemperature;
    go(revising(index, { sampling: { ...menus(), temperature, seed: sampling.seed + 1 } }));
  }

  const again = smallButton("Retry", retry, { title: "Draw another reply to this message" });
  const message = h("div", { class: "message" }, said, edit.element, row(drawnAt, edit.button, again));
  const views = allSides.map((side) => ({ side, ...replyView(index, titles[side], writer) }));
  const replies = h("div", { class: "replies" }, ...views.map((view) => view.element));
  /** The update that asks about the first token in which the reply differs from the base's. */
  let parting = () => /** @type {import("../address.js").Update | undefined} */ (undefined);
  const whyApart = smallButton("Why does it part from the base?", () => {
    go({ ...parting(), view: "chat" });
    dispatchEvent(new Event("asked"));
  });

  /**
   * @param {Exchange[]} all
   * @param {Partial<Record<Side, Turn[]>>} turns
   */
  function update(all, turns) {
    const { message, sampling = menus() } = all[index];
    const place = { compared: Object.keys(turns).length > 1, last: index === all.length - 1 };
    if (said.textContent !== flowing(message)) said.textContent = flowing(message);
    const usual = sampling.temperature === menus().temperature;
    drawnAt.textContent = usual ? "" : `The reply is drawn at temperature ${sampling.temperature}.`;
    for (const view of views) {
      view.element.hidden = !turns[view.side];
      view.update(turns[view.side]?.[index], place);
    }
    const [base, own] = [turns.base?.[index], turns.original?.[index]];
    parting = () => base?.reply && own?.reply && questionWhereApart(own, writer.draftOf(own), base.reply.text);
  }

  function draw() {
    /** @type {string | undefined} */
    let told;
    for (const view of views) told = view.draw(told) ?? told;
    whyApart.hidden = !parting();
  }

  return { element: h("div", { class: "exchange" }, message, replies, row(whyApart)), update, draw };
}
