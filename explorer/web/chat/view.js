// The chat view: a conversation whose last reply is shown with and without the changes.

import { go } from "../address.js";
import { calling } from "../api.js";
import { h } from "../dom.js";
import { changes } from "../experiment/changes.js";
import { factForm, gainForm } from "../experiment/forms.js";
import { changesPanel } from "../experiment/panel.js";
import { samplingMenus } from "../experiment/sampling.js";
import { flowing } from "../format.js";
import { live } from "../live.js";
import { bindText, empty, field, key, note, panel, row } from "../widgets.js";
import { chatting, conversation, messages, unasked } from "./messages.js";
import { earlierReply, liveReply, marks } from "./reply.js";
import { whyPanel } from "./why.js";

const examples = ["What is the capital of Australia?", "Who wrote Middlemarch?", "Write a haiku about rain."];

/**
 * @param {import("../types.js").Tokens} read
 * @param {ReturnType<typeof conversation>} request
 */
function transcript(read, { messages }) {
  const turns = read.turns?.slice(-messages.length) ?? [];
  return messages.map(({ role, content }, i) => {
    const placed = role === "assistant" && turns[i].end > turns[i].first; // A template may hide a message's place.
    if (!placed) return h("p", { class: `said ${role}` }, flowing(content));
    const reply = earlierReply(read, turns[i]);
    reply.mark();
    return reply.element;
  });
}

/** @param {import("../types.js").Model} model */
export function chatView(model) {
  const turns = () => messages().map(({ content }) => content);
  const earlier = live("", calling("tokens"), transcript, marks);
  const [original, changed] = [
    liveReply(() => (changes().length ? "original" : null), follow),
    liveReply(() => null, follow),
  ];
  const sides = [original, changed].map(({ element }, i) => {
    const title = ["Original", "With your changes"][i];
    return h("section", { class: "stack", "aria-label": title }, h("h3", {}, title), element);
  });
  const replies = h("div", { class: "replies" }, sides);
  const suggest = (/** @type {string} */ text) =>
    h("button", { class: "small", onclick: () => go(chatting([text])) }, text);
  const opening = empty("Write a message below, or try one of these.", row(examples.map(suggest)));
  const log = h(
    "div",
    { class: "log", tabindex: 0, role: "group", "aria-label": "Messages" },
    opening,
    earlier.element,
    replies,
  );

  // The end stays in sight, unless the reader has scrolled up from it.
  let following = true;
  log.addEventListener("scroll", () => (following = log.scrollHeight - log.scrollTop - log.clientHeight < 80));
  function follow() {
    if (following) log.scrollTop = log.scrollHeight;
  }

  /** The chat goes on from the changed model's reply, as far as that is written. A message that got none is replaced. */
  function send() {
    if (!draft.value.trim()) return;
    const reply = turns().length > 0 && (changes().length ? changed : original).text();
    following = true;
    go(chatting([...(reply ? [...turns(), reply] : turns().slice(0, -1)), draft.value]));
    draft.value = "";
  }

  function takeBack() {
    draft.value ||= turns().at(-1) ?? "";
    go(chatting(turns().slice(0, -2)));
    draft.focus();
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    send();
  }

  const draft = h("textarea", {
    rows: 2,
    "aria-label": "Message",
    placeholder: "Enter sends; Shift+Enter starts a line",
    onkeydown,
  });
  const system = h("textarea", { rows: 1, placeholder: "the template's own" });
  const syncSystem = bindText(system, "system", { resets: unasked });
  const sampling = samplingMenus(model, "reply", [20, 100, 400, 1000], 100);
  const fact = factForm(true);
  const correct = () => ((fact.open = true), fact.querySelectorAll("input")[1].focus());
  const actions = row(
    h("button", { class: "small", onclick: correct }, "Teach it another answer"),
    h("button", { class: "small", onclick: takeBack }, "Take back the last message"),
    h("button", { class: "small", onclick: () => (go(chatting([])), draft.focus()) }, "New chat"),
  );
  const onward = note("The chat goes on from the reply with your changes.");
  const why = whyPanel(model);
  const made = changesPanel(model, conversation, [fact, gainForm(model)]);

  const talk = panel(
    "Conversation",
    ["Click any token of a reply to ask why. In the last one, deeper ", key("share", "green"), " is likelier."],
    log,
    onward,
    h("div", { class: "composer" }, draft, h("button", { class: "primary", onclick: send }, "Send")),
    actions,
    h("div", { class: "settings" }, field("System message", system), sampling.element),
  );
  const element = h("div", { class: "chat" }, talk, why.element, made.element);
  const stop = () => [earlier, original, changed].forEach((part) => part.stop());

  function update() {
    const [begun, compared] = [turns().length > 0, changes().length > 0];
    syncSystem();
    sampling.sync();
    why.update();
    made.update();
    opening.hidden = begun;
    for (const part of [earlier.element, replies, actions]) part.hidden = !begun;
    sides[1].hidden = onward.hidden = !begun || !compared;
    if (!begun) return stop();
    const request = { ...conversation(), ...sampling.value() };
    earlier.show(conversation());
    original.show(request);
    if (compared) changed.show({ ...request, changes: changes() });
    else changed.stop();
  }

  return { element, update, stop: () => (stop(), why.stop(), made.stop()) };
}
