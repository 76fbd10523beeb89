// A chat model as a conversation.

import assert from "node:assert/strict";
import { test } from "node:test";
import { flowing } from "../web/format.js";
import {
  button,
  click,
  command,
  file,
  hold,
  open,
  patchCommand,
  region,
  serve,
  settled,
  shell,
  shows,
  stall,
  type,
  usable,
} from "./harness.js";
import { asTurns, correct, messageBox, messagesOf, repliesOf, replyOf, say, send, tinyChatModel } from "./talking.js";

const model = tinyChatModel();
const corpus = file("chat.txt", "Anna is in the house.");
const server = await serve("--model", model, "--corpus", corpus);

const reply = (turns, ...flags) => replyOf(model, turns, ...flags);
const at = (turns, more) => server.at({ chat: JSON.stringify(turns), reply: 20, ...more });
const pieces = (page, side = "Original") => region(page, side).locator(".said").getByRole("button");
const spelt = (text) => flowing(text).replaceAll("\n", "↵\n");
const view = (page, name) => click(page, page.getByRole("navigation").getByRole("link", { name }));
const gain = { kind: "head", layer: 0, index: 1, gain: -30 };
const withGain = { changes: JSON.stringify([gain]) };

/** The greedy replies of a model that is sent some messages, and reads only its own replies. */
async function ownReplies(messages, changes) {
  const texts = [];
  for (const message of messages) {
    texts.push(message);
    texts.push((await server.call("generate", { messages: asTurns(texts), tokens: 20, temperature: 0, changes })).text);
  }
  return texts.filter((_, i) => i % 2).map(spelt);
}

async function edit(page, name, which, text) {
  await button(page, `Edit this ${name}`).nth(which).click();
  await type(page, `The new ${name}`, text);
  await click(page, button(page, "Save"));
}

/** Checks a reply's pieces against its tokens, of which those that end a character have no piece of their own. */
async function hasTokens(page, side, { prompt_tokens, tokens }) {
  const shown = await pieces(page, side).evaluateAll((all) =>
    all.map((e) => [e.dataset.key, e.style.getPropertyValue("--size")]),
  );
  assert.ok(shown.length > tokens.length / 2);
  for (const [position, size] of shown)
    assert.ok(Math.abs(size / tokens[position - prompt_tokens.length].probability - 1) < 1e-3);
}

/** What the server says of a token of a reply, given the ids before it. */
function why({ prompt_tokens, tokens }, position, changes) {
  const ids = [...prompt_tokens, ...tokens].map(({ token_id }) => token_id);
  return server.call("attribute", { token_ids: ids.slice(0, position), token_id: ids[position], changes });
}
const lead = ({ logit, totals }) => logit - (totals.shared ?? 0);

test("a chat model opens as a conversation, which goes on from its replies", async (t) => {
  const page = await open(t, server.at({ reply: 20 }));
  await type(page, "System message", "Be brief");
  await say(page, "<img src=x onerror=alert(1)>");
  const first = reply(["<img src=x onerror=alert(1)>"], "--system", "Be brief");
  await hasTokens(page, "Original", first);
  assert.match(await region(page, "Original").innerText(), /cut off/);
  await say(page, "And?");
  const turns = ["<img src=x onerror=alert(1)>", first.text, "And?"];
  await page.reload();
  await settled(page);
  await hasTokens(page, "Original", reply(turns, "--system", "Be brief"));
  assert.deepEqual(await messagesOf(page), [turns[0], turns[2]]);

  await click(page, button(page, "Take back the last message"));
  assert.equal(await messageBox(page).inputValue(), "And?");
  assert.deepEqual(await repliesOf(page), [spelt(first.text)]);
  await click(page, button(page, "New chat"));
  assert.ok(await button(page, "Who wrote Middlemarch?").isVisible());
  await click(page, button(page, "Bring back the last conversation"));
  assert.deepEqual(await repliesOf(page), [spelt(first.text)]);
});

test("the graph of a long chat starts from a fixed past", async (t) => {
  const page = await open(t, at(["Hello", "x".repeat(280), "Why?"]));
  await click(page, pieces(page).last());
  await click(page, region(page, "Why that token").getByRole("link", { name: "graph" }));
  await page.getByText(/The first \d+ tokens are a fixed past/).waitFor();
});

test("a token of a reply is explained as it was drawn, in every view", async (t) => {
  const page = await open(t, at(["Hello"]));
  const piece = pieces(page).nth(6);
  await click(page, piece);
  const [written, position] = [reply(["Hello"]), Number(await piece.getAttribute("data-key"))];
  const wanted = lead(await why(written, position));
  assert.equal(await page.locator('.said [aria-pressed="true"]').getAttribute("data-key"), String(position));
  await shows(region(page, "Why that token").locator("p b"), [
    wanted,
    written.tokens[position - written.prompt_tokens.length].probability,
  ]);
  await click(page, region(page, "Why that token").getByRole("link", { name: "graph" }));
  await shows(page.locator(".logit:visible"), [wanted, wanted]);
  await type(page, "Prompt", "Anna");
  assert.equal(
    await page.locator(".strip button").count(),
    command("tokens", "--model", model, "--prompt", "Anna").tokens.length,
  );
});

test("an earlier reply keeps its characters whole, and takes the keyboard", async (t) => {
  const turns = ["Hi", "a 日本🌧 town", "And?"];
  const page = await open(t, at(turns));
  const earlier = page.locator(".said:not(.user)").first();
  assert.equal((await earlier.textContent()).trim(), turns[1]);
  await earlier.getByRole("button", { name: "日" }).focus();
  await page.keyboard.press("ArrowRight");
  await page.keyboard.press("Enter");
  await settled(page);
  assert.equal(await page.locator('.said [aria-pressed="true"]:focus').textContent(), "本");
  assert.match(await region(page, "Why that token").locator("h3").first().innerText(), /a 日$/);
});

test("the reply is shown with and without the changes, and each side is explained by its own model", async (t) => {
  const page = await open(t, at(["Hello"], withGain));
  const asked = { prompt: "Hello", chat: true, tokens: 20, temperature: 0 };
  const [original, changed] = [reply(["Hello"]), await server.call("generate", { ...asked, changes: [gain] })];
  assert.notEqual(original.text, changed.text);
  for (const [side, written, changes] of [
    ["With your changes", changed, [gain]],
    ["Original", original, []],
  ]) {
    await hasTokens(page, side, written);
    await click(page, pieces(page, side).first());
    await shows(page.locator(".logit:visible"), [lead(await why(written, written.prompt_tokens.length, changes))]);
    assert.equal(await page.locator('.said [aria-pressed="true"]').count(), 1);
  }
  await usable(page);
  await button(page, "Switch between light and dark").click();
  for (const width of [1366, 360]) {
    await page.setViewportSize({ width, height: 900 });
    await usable(page);
  }
  await click(page, page.getByRole("navigation").getByRole("link", { name: "Prompt" }));
  assert.ok(await page.getByText("This is the original model, without").isVisible());
});

test("a message that gets no reply says why, and can be edited", async (t) => {
  const page = await open(t, at(["~".repeat(400)], withGain));
  assert.match(await page.getByRole("alert").innerText(), /400/);
  await say(page, "Hello");
  await edit(page, "message", 0, "Hi");
  assert.deepEqual(await messagesOf(page), ["Hi", "Hello"]);
  assert.deepEqual(await repliesOf(page), await ownReplies(["Hi", "Hello"]));
});

test("a message that is sent before the last reply starts waits its turn", async (t) => {
  const page = await open(t, at([]));
  const { arrived } = await hold(page, "generate");
  await send(page, "Hi");
  const first = await arrived;
  await send(page, "Hello");
  await first.continue();
  await settled(page);
  assert.deepEqual(await messagesOf(page), ["Hi", "Hello"]);
  assert.deepEqual(await repliesOf(page), await ownReplies(["Hi", "Hello"]));
});

test("messages that are taken back all stay in the box, even after a reload", async (t) => {
  const page = await open(t, at(["one", "a", "two", "b", "three"]));
  await messageBox(page).fill("four");
  for (let i = 0; i < 3; i++) await click(page, button(page, "Take back the last message"));
  assert.equal(await messageBox(page).inputValue(), "one\n\ntwo\n\nthree\n\nfour");
  await page.reload();
  assert.equal(await messageBox(page).inputValue(), "one\n\ntwo\n\nthree\n\nfour");
});

test("each side reads only its own replies, and nothing of a change that is gone", async (t) => {
  const page = await open(t, at(["Hello"], withGain));
  await say(page, "And?");
  const messages = ["Hello", "And?"];
  const original = await ownReplies(messages);
  assert.equal(await region(page, "Original").locator(".said").textContent(), original[1]);
  assert.deepEqual(await repliesOf(page, "With your changes"), await ownReplies(messages, [gain]));

  await type(page, "Gain of head 0.1", "40");
  const other = await ownReplies(messages, [{ ...gain, gain: 40 }]);
  assert.notDeepEqual(other, await ownReplies(messages, [gain]));
  assert.deepEqual(await repliesOf(page, "With your changes"), other);
  await page.reload();
  await settled(page);
  assert.deepEqual([await repliesOf(page), await repliesOf(page, "With your changes")], [original, other]);
});

test("any message can be retried, and any reply edited and continued", async (t) => {
  const page = await open(t, at(["Hi"]));
  await say(page, "And?");
  await click(page, button(page, "Retry").first());
  const draw = (texts) => server.call("generate", { messages: asTurns(texts), tokens: 20, temperature: 0.8, seed: 1 });
  const drawn = await draw(["Hi"]);
  assert.notEqual(drawn.text, reply(["Hi"]).text);
  assert.deepEqual(await repliesOf(page), [drawn.text, reply(["Hi", drawn.text, "And?"]).text].map(spelt));

  await edit(page, "reply", 0, "Anna is");
  assert.deepEqual(await repliesOf(page), ["Anna is", reply(["Hi", "Anna is", "And?"]).text].map(spelt));
  await click(page, button(page, "Continue").first());
  const longer = `Anna is${(await draw(["Hi", "Anna is"])).text}`;
  assert.deepEqual(await repliesOf(page), [longer, reply(["Hi", longer, "And?"]).text].map(spelt));
  assert.deepEqual(await messagesOf(page), ["Hi", "And?"]);
});

test("Stop keeps what was written, and Continue goes on from there", async (t) => {
  const page = await open(t, at([]));
  await stall(page, "generate", 3);
  await send(page, "Hi");
  await pieces(page).nth(2).waitFor();
  await send(page, "And?");
  await click(page, button(page, "Stop"));
  assert.ok(await button(page, "Stop").isHidden());
  const lines = await (
    await server.post("generate", { messages: asTurns(["Hi"]), tokens: 20, temperature: 0, stream: true })
  ).text();
  const start = lines
    .split("\n", 3)
    .map((line) => JSON.parse(line).text)
    .join("");
  await page.reload();
  await settled(page);
  assert.deepEqual(await repliesOf(page), [spelt(start), ""]);

  await click(page, button(page, "Continue").first());
  const whole = start + reply(["Hi", start]).text;
  assert.deepEqual(await repliesOf(page), [whole, reply(["Hi", whole, "And?"]).text].map(spelt));
});

test("Why lets go of a reply that is gone, and keeps to one that stays", async (t) => {
  const page = await open(t, at(["Hello"]));
  const logit = () => page.locator(".logit:visible").allTextContents();
  await click(page, pieces(page).nth(3));
  await page.getByRole("combobox", { name: "Temperature" }).selectOption("1");
  await settled(page);
  assert.deepEqual(await logit(), []);

  await click(page, pieces(page).nth(3));
  const before = await logit();
  await click(page, region(page, "Changes").getByText("Turn a slot or head"));
  await region(page, "Changes").getByLabel("Kind").selectOption("head");
  await type(page, "Gain", "-30");
  await click(page, button(page, "Add"));
  assert.equal(await page.getByRole("spinbutton", { name: /^Gain of/ }).inputValue(), "-30");
  assert.deepEqual([before.length, await logit()], [1, before]);

  await click(page, pieces(page, "With your changes").first());
  await click(page, button(page, "Remove"));
  assert.deepEqual(await logit(), []);
});

test("Graph and Experiment open on the chat's last token", async (t) => {
  const written = reply(["Hello"]);
  for (const name of ["Experiment", "Graph"]) {
    const page = await open(t, at(["Hello"]));
    const position = Number(await pieces(page).last().getAttribute("data-key"));
    await view(page, name);
    assert.equal(await page.locator(".strip button").count(), position);
    const wanted = lead(await why(written, position));
    if (name === "Graph") await shows(page.locator(".logit:visible"), [wanted, wanted]);
  }
});

test("the patch's command writes the reply that is shown, whatever came before and however it was drawn", async (t) => {
  const page = await open(t, at(["It's\n-me"], { ...withGain, system: "Be brief", temperature: 1, seed: 3 }));
  // This model writes bytes that are no text, which only JSON shows as the page does.
  const printed = async () => JSON.parse(shell(`${await patchCommand(page)} --json`)).text;
  const last = async () => (await repliesOf(page, "With your changes")).at(-1);
  assert.equal(spelt(await printed()), await last());
  await say(page, `And "you"? \\n $HOME`);
  const second = await last();
  assert.equal(spelt(await printed()), second);
  await click(page, region(page, "With your changes").getByRole("button", { name: "Continue" }));
  assert.equal(second + spelt(await printed()), await last());

  await click(page, pieces(page, "With your changes").first());
  await view(page, "Experiment");
  const experiment = await region(page, "With your changes").locator(".added").textContent();
  assert.equal(flowing(await printed()), experiment);
});

test("a server that steers says so, and does not call its replies the original's", async (t) => {
  const examples = [
    "Anna",
    "Bob",
    "house",
    "garden",
    "Anna is",
    "Bob is",
    "the house",
    "the garden",
    "Anna in",
    "Bob in",
    "a house",
    "a garden",
  ];
  const lines = examples.map((text, i) => JSON.stringify({ text, label: i % 4 < 2 }));
  file("names.jsonl", lines.join("\n"));
  shell(`yatbox direction --model ${model} --examples names.jsonl --layer 0 --out names.patch`);
  const steered = await serve("--model", model, "--corpus", corpus, "--steer", `${model}/../names.patch=1`);
  const page = await open(t, steered.at({ chat: '["Hi"]', reply: 20 }));
  assert.match(await region(page, "Changes").innerText(), /started with --steer \S*names.patch=1/);
  assert.doesNotMatch(await page.locator("main").innerText(), /No changes yet/);
  for (const name of ["chat", "experiment"]) {
    await page.goto(steered.at({ view: name, chat: '["Hi"]', reply: 20, ...withGain }));
    await settled(page);
    assert.doesNotMatch(await page.locator("main").innerText(), /original/i);
    assert.ok(await region(page, "As served").isVisible());
  }
  await steered.stop();
});

test("a fact is taught from the last message, and Ask it adds to the chat", async (t) => {
  const turns = ["Hi", "Hello", "Tell me where Anna is"];
  const page = await open(t, at(turns));
  await click(page, button(page, "Teach it another answer"));
  assert.equal(await page.getByLabel("Question").inputValue(), turns[2]);
  await page.keyboard.type("Bob");
  await type(page, "New answer", "the");
  await button(page, "Teach the fact").click();
  await page.locator("form .failure").filter({ hasText: "Bob" }).waitFor();
  await correct(page, "Anna", "the");
  const changes = [{ kind: "fact", prompt: turns[2], subject: "Anna", text: "the", chat: true }];
  const asked = { messages: asTurns(turns), tokens: 20, temperature: 0, changes };
  await hasTokens(page, "With your changes", await server.call("generate", asked));
  await hasTokens(page, "Original", reply(turns));
  assert.ok((await page.locator(".chat .firing").getByText("fires").count()) > 0);
  await usable(page);
  await click(page, button(page, "Ask it"));
  assert.deepEqual(await messagesOf(page), ["Hi", turns[2], turns[2]]);
});

test("Teach it another answer takes the newest question, even if its form is open", async (t) => {
  const page = await open(t, at(["Where is Anna?"]));
  await click(page, button(page, "Teach it another answer"));
  await say(page, "Where is Bob?");
  await click(page, button(page, "Teach it another answer"));
  assert.equal(await page.getByLabel("Question").inputValue(), "Where is Bob?");
});

test("a fact is not said to hold beside a reply that lacks its answer", async (t) => {
  const changes = [{ kind: "fact", prompt: "Where is Anna?", subject: "Anna", text: "the", chat: true }];
  const taught = { ...(await server.call("lessons", { changes })), held: [true] };
  const page = await open(t, at([]));
  await page.route("**/api/lessons", (route) => route.fulfill({ body: `${JSON.stringify(taught)}\n` }));
  for (const [text, verdict] of [
    ["In a house", /does not give it/],
    ["In the house", /holds, alone and in this conversation/],
  ]) {
    await page.route("**/api/generate", (route) =>
      route.fulfill({ body: `${JSON.stringify({ text, tokens: [{ token: text, token_id: 5 }] })}\n` }),
    );
    await page.goto(at([text, "Hello", "Where is Anna?"], { changes: JSON.stringify(changes) }));
    await settled(page);
    assert.match(await region(page, "Changes").innerText(), verdict);
  }
});
