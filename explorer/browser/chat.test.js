// A chat model as a conversation.

import assert from "node:assert/strict";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import {
  button,
  click,
  command,
  download,
  file,
  hold,
  open,
  region,
  scratch,
  serve,
  settled,
  shell,
  shows,
  tinyGPT2,
  type,
  usable,
} from "./harness.js";

// The template has no start token, so a chat's text as a plain prompt would be other tokens.
const model = join(scratch, "chat");
cpSync(join(tinyGPT2, "../tiny-llama"), model, { recursive: true });
file("chat/chat_template.jinja", "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:");
const config = JSON.parse(readFileSync(join(model, "config.json")));
file("chat/config.json", JSON.stringify({ ...config, max_position_embeddings: 400 }));
const server = await serve("--model", model, "--corpus", file("chat.txt", "Anna is in the house."));

const greedy = ["--model", model, "--tokens", "20", "--temperature", "0"];
const asTurns = (turns) => turns.map((content, i) => ({ role: i % 2 ? "assistant" : "user", content }));
const reply = (turns, ...flags) =>
  command("generate", ...greedy, "--messages", file("turns.json", JSON.stringify(asTurns(turns))), ...flags);
const at = (turns, more) => server.at({ chat: JSON.stringify(turns), reply: 20, ...more });
const pieces = (page, side = "Original") => region(page, side).getByRole("button");
const turnsOf = (page) => JSON.parse(new URLSearchParams(new URL(page.url()).hash.slice(1)).get("chat"));
const gain = { kind: "head", layer: 0, index: 1, gain: -30 };

async function say(page, text) {
  await page.getByLabel("Message", { exact: true }).fill(text);
  await page.keyboard.press("Enter");
  await settled(page);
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
  assert.match(await region(page, "Original").innerText(), /cut off after 20 tokens/);
  await say(page, "And?");
  const turns = ["<img src=x onerror=alert(1)>", first.text, "And?"];
  assert.deepEqual(turnsOf(page), turns);
  await page.reload();
  await settled(page);
  await hasTokens(page, "Original", reply(turns, "--system", "Be brief"));
  assert.deepEqual(await page.locator(".said.user").allTextContents(), [turns[0], turns[2]]);

  await click(page, button(page, "Take back the last message"));
  assert.equal(await page.getByLabel("Message", { exact: true }).inputValue(), "And?");
  await hasTokens(page, "Original", first);
  await click(page, button(page, "New chat"));
  assert.ok(await button(page, "Who wrote Middlemarch?").isVisible());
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
  const page = await open(t, at(["Hello"], { changes: JSON.stringify([gain]) }));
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
  await page.goBack();

  await download(page, button(page, "Download patch"));
  const line = await page.locator(".command:visible").textContent();
  assert.equal(JSON.parse(shell(`${line} --tokens 20 --temperature 0 --json`)).text, changed.text);
  await say(page, "And?");
  assert.deepEqual(turnsOf(page), ["Hello", changed.text, "And?"]);
});

test("a message that gets no reply says why, and the next takes its place", async (t) => {
  const page = await open(t, at(["~".repeat(400)]));
  assert.match(await page.getByRole("alert").innerText(), /too many.*400/);
  const { arrived } = await hold(page, "generate");
  await page.getByLabel("Message", { exact: true }).fill("Hi");
  await button(page, "Send").click();
  await arrived;
  await say(page, "Hello");
  assert.deepEqual(turnsOf(page), ["Hello"]);
  await hasTokens(page, "Original", reply(["Hello"]));
});

test("a fact is taught from the last message, and the chat stays", async (t) => {
  const turns = ["Hi", "Hello", "Tell me where Anna is"];
  const page = await open(t, at(turns));
  await click(page, button(page, "Teach it another answer"));
  assert.equal(await page.getByLabel("Question").inputValue(), turns[2]);
  await page.keyboard.type("Bob");
  await type(page, "New answer", "the");
  await button(page, "Teach the fact").click();
  await page.locator("form .failure").filter({ hasText: "Bob" }).waitFor();
  await type(page, "Its subject", "Anna");
  await button(page, "Teach the fact").click();
  await region(page, "With your changes").waitFor();
  await settled(page);
  assert.deepEqual(turnsOf(page), turns);
  const changes = [{ kind: "fact", prompt: turns[2], subject: "Anna", text: "the", chat: true }];
  const asked = { messages: asTurns(turns), tokens: 20, temperature: 0, changes };
  await hasTokens(page, "With your changes", await server.call("generate", asked));
  await hasTokens(page, "Original", reply(turns));
  assert.ok((await page.locator(".chat .firing").getByText("fires").count()) > 0);
  await usable(page);
  await click(page, button(page, "Ask it"));
  assert.deepEqual(turnsOf(page), [turns[2]]);
});
