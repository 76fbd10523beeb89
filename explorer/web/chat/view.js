// The chat view: a conversation with the model, beside the one that it has with the user's changes.

import { amend, get, go } from "../address.js";
import { h } from "../dom.js";
import { sideTitles } from "../experiment/changes.js";
import { factForm, gainForm } from "../experiment/forms.js";
import { changesPanel } from "../experiment/panel.js";
import { samplingMenus } from "../experiment/sampling.js";
import { steeringForm } from "../experiment/steering.js";
import { keptInTab } from "../tab.js";
import { bindText, empty, field, key, menu, note, panel, row, smallButton } from "../widgets.js";
import { colourMenu } from "./colour.js";
import { exchangeView, onEnter } from "./exchange.js";
import * as chat from "./messages.js";
import { questionAbout, sideEntry } from "./reply.js";
import { whyPanel } from "./why.js";
import { replyWriter } from "./writing.js";

const examples = ["What is the capital of Australia?", "Who wrote Middlemarch?", "Write a haiku about rain."];

/** The most tokens of a reply's reasoning. The menu limits only its answer. */
const reasoningRoom = 8192;

/** @type {[string, string][]} */
const thinkingOptions = [
  ["", "as served"],
  ["on", "on"],
  ["off", "off"],
];

/** @param {string} text */
const oneLine = (text) => text.replaceAll(/\s+/g, " ").trim();

/**
 * The box in which a message is typed. A reload keeps its text.
 * @param {(message: string) => void} send
 * @param {() => void} stop
 */
function composer(send, stop) {
  const kept = keptInTab("message");
  const area = h("textarea", {
    rows: 2,
    "aria-label": "Message",
    placeholder: "Enter sends; Shift+Enter starts a line",
    onkeydown: onEnter(submit),
    oninput: () => kept.set(area.value),
  });
  area.value = kept.get();

  /** @param {string} text */
  function set(text) {
    area.value = text;
    kept.set(text);
    area.focus();
  }

  function submit() {
    if (!area.value.trim()) return;
    send(area.value);
    set("");
  }

  const stopper = h("button", { hidden: true }, "Stop");
  stopper.addEventListener("click", () => {
    area.focus(); // The button is about to go.
    stop();
  });
  return {
    element: h("div", { class: "composer" }, area, stopper, h("button", { class: "primary", onclick: submit }, "Send")),
    stopper,
    focus: () => area.focus(),
    prepend: (/** @type {string} */ text) => set(area.value ? `${text}\n\n${area.value}` : text),
  };
}

/** What the Changes panel judges lessons and patches on. @type {import("../experiment/panel.js").Shown} */
const shown = {
  text: chat.conversation,

  generation() {
    const turn = chat.turnsOf("changed").at(-1);
    if (!turn) return { messages: [], tokens: 100, temperature: 0, seed: 0 };
    const { reply } = turn;
    const start = reply?.from ? reply.text.slice(0, reply.from) : turn.start;
    const stopped = reply?.tokens ? { tokens: reply.tokens, think_tokens: undefined } : {};
    return { ...chat.continuing(turn, start), ...stopped };
  },

  replyTo(question) {
    const asks = (/** @type {chat.Turn} */ { request }) => oneLine(request.messages.at(-1)?.content ?? "");
    const reply = chat.turnsOf("changed").findLast((turn) => asks(turn) === oneLine(question))?.reply;
    return reply?.ending === "typed" || reply?.ending === "stopped" ? undefined : reply?.text;
  },
};

/** @param {import("../types.js").Model} model */
export function chatView(model) {
  const releaseLast = () => chat.revising(chat.exchanges().length - 1, { sampling: undefined });
  const sampling = samplingMenus(model, "reply", [20, 100, 400, 1000], 100, releaseLast);
  const thinking = menu("Thinking", "think", thinkingOptions, { resets: releaseLast });
  const menus = () => ({
    ...sampling.value(),
    ...(model.thinks && { think_tokens: reasoningRoom }),
    ...(thinking.value() && { chat_template_kwargs: { enable_thinking: thinking.value() === "on" } }),
  });
  chat.followMenus(menus);
  if (model.base) chat.includeBase();
  const writer = replyWriter(draw);
  /** @type {ReturnType<typeof exchangeView>[]} */
  const views = [];

  const cleared = keptInTab("cleared conversation");
  const restore = smallButton("Bring back the last conversation", () => go({ chat: cleared.get() }));
  const suggestions = examples.map((text) => smallButton(text, () => send(text)));
  const opening = empty("Write a message below, or try one of these.", row(suggestions), row(restore));
  const log = h("div", { class: "log", tabindex: 0, role: "group", "aria-label": "Messages" }, opening);

  // The end stays in sight, unless the reader has scrolled up from it.
  let following = true;
  log.addEventListener("scroll", () => {
    following = log.scrollHeight - log.scrollTop - log.clientHeight < 80;
  });

  /** @param {string} message */
  function send(message) {
    go(chat.sending(message));
  }

  function takeBack() {
    const all = chat.exchanges();
    box.prepend(all[all.length - 1].message);
    go(chat.storing(all.slice(0, -1)));
  }

  function clear() {
    cleared.set(get("chat") ?? "");
    box.focus();
    go(chat.storing([]));
  }

  const box = composer(send, writer.stop);
  const system = h("textarea", { rows: 1, placeholder: "the template's own" });
  const syncSystem = bindText(system, "system");
  const fact = factForm(() => chat.exchanges().at(-1)?.message ?? "");
  const steering = steeringForm();
  const colours = colourMenu();
  const actions = row(
    smallButton("Steer its replies", steering.open),
    smallButton("Teach it another answer", fact.correct),
    smallButton("Take back the last message", takeBack),
    smallButton("New chat", clear),
  );
  const apart = note("Each side gets your messages, and reads only its own replies.");
  const why = whyPanel(model);
  const made = changesPanel(model, shown, [steering.element, fact.element, gainForm(model)]);
  const talk = panel(
    "Conversation",
    ["Click any token of a reply to ask why. In a new reply, deeper ", key("share", "green"), " is likelier."],
    log,
    apart,
    colours.meaning,
    box.element,
    actions,
    h(
      "div",
      { class: "settings" },
      field("System message", system),
      sampling.element,
      colours.element,
      model.switches_thinking && thinking.element,
    ),
  );

  /** Shows how far the replies have come. */
  function draw() {
    for (const view of views) view.draw();
    box.stopper.hidden = !writer.isWriting();
    if (following) log.scrollTop = log.scrollHeight;
  }

  /** A question lasts as long as its reply, and goes to the model that wrote it. */
  function questionNow() {
    const turn = chat
      .sides()
      .flatMap(chat.turnsOf)
      .find(({ stamp }) => stamp === get("within"));
    return turn ? { side: sideEntry(turn) } : chat.unasked;
  }

  function update() {
    if (get("within")) amend(questionNow());
    writer.update();
    const all = chat.exchanges();
    const turns = Object.fromEntries(chat.sides().map((side) => [side, chat.turnsOf(side)]));
    for (const view of views.splice(all.length)) view.element.remove();
    while (views.length < all.length) {
      const view = exchangeView(views.length, sideTitles(model), writer, menus);
      views.push(view);
      log.append(view.element);
      following = true;
    }
    for (const view of views) view.update(all, turns);
    opening.hidden = all.length > 0;
    restore.hidden = !cleared.get();
    actions.hidden = all.length === 0;
    apart.hidden = all.length === 0 || chat.sides().length === 1;
    syncSystem();
    sampling.sync();
    thinking.sync();
    colours.sync();
    why.update();
    made.update();
    draw();
  }

  /** The update that asks about the last token that the model has written, if there is one. */
  function lastQuestion() {
    for (const turn of chat.turnsOf(chat.leadingSide()).reverse()) {
      const draft = writer.draftOf(turn);
      if (draft?.pieces.at(-1)?.tokens.length) return questionAbout(turn, draft, draft.pieces.length - 1);
    }
    return undefined;
  }

  function stop() {
    writer.rest();
    why.stop();
    made.stop();
  }

  return { element: h("div", { class: "chat" }, talk, why.element, made.element), update, stop, lastQuestion };
}
