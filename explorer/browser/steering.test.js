// Steering a chat from examples, colouring it by a probe, and comparing it with its base.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { button, click, command, file, open, patchCommand, region, scratch } from "./harness.js";
import { serve, settled, shell, shows, tinyGPT2, type, usable } from "./harness.js";
import { repliesOf, replyOf, say, tinyChatModel } from "./talking.js";

const model = tinyChatModel();
const corpus = file("steering.txt", "The town met on Tuesday. ".repeat(100));
const server = await serve("--model", model, "--corpus", corpus);
const changesOf = (page) => JSON.parse(new URLSearchParams(new URL(page.url()).hash.slice(1)).get("changes"));

test("a newcomer steers a chat, and the patch does the same", async (t) => {
  const page = await open(t, server.at({ reply: 20 }));
  await say(page, "Hello");
  const plain = await repliesOf(page);
  await click(page, button(page, "Steer its replies"));
  await button(page, "Steer").click();
  const slider = page.getByLabel("Strength of excited");
  await slider.press("End");
  await settled(page);
  assert.deepEqual(await repliesOf(page), plain);
  const [steered] = await repliesOf(page, "With your changes");
  assert.notEqual(steered, plain[0]);
  const { text } = JSON.parse(shell(`${await patchCommand(page)} --json`));
  const asked = { chat: true, prompt: "Hello", tokens: 20, temperature: 0, changes: changesOf(page) };
  assert.equal(text, (await server.call("generate", asked)).text);
  await usable(page);

  await slider.evaluate((element) => {
    element.value = "0";
    element.dispatchEvent(new Event("input"));
  });
  await settled(page);
  assert.deepEqual(await repliesOf(page, "With your changes"), plain);
});

test("too few examples are refused, and stay in the form", async (t) => {
  const page = await open(t, server.at({ reply: 20, chat: JSON.stringify(["Hello"]) }));
  await click(page, button(page, "Steer its replies"));
  await type(page, "More like these", "Yes!\nGo!");
  await button(page, "Steer").click();
  await page.getByText("give them in pairs").waitFor();
  await type(page, "Less like these", "Yes.\nGo.");
  await button(page, "Steer").click();
  await page.getByText("needs 5 pairs").waitFor();
  assert.equal(changesOf(page), null);
});

test("a probe colours each token by its score in the unsteered model", async (t) => {
  const words = ["Yes", "No", "Go", "So", "Oh"];
  const [like, unlike] = ["!", "."].map((mark) => words.map((word) => word + mark));
  const steering = { kind: "direction", name: "loud", like, unlike, strength: 2 };
  const state = { reply: 20, chat: JSON.stringify(["Hello"]), changes: JSON.stringify([steering]) };
  const page = await open(t, server.at(state));
  await page.getByLabel("Colour replies by").selectOption("loud");
  await settled(page);
  await click(page, region(page, "With your changes").locator(".probed").last());
  const { prompt_tokens, tokens } = await server.call("generate", {
    ...{ chat: true, prompt: "Hello", tokens: 20, temperature: 0, changes: [steering] },
  });
  const token_ids = [...prompt_tokens, ...tokens].map(({ token_id }) => token_id);
  const { scores } = await server.call("probe", { token_ids, name: "loud", changes: [{ ...steering, strength: 0 }] });
  for (const token of await region(page, "With your changes").locator(".probed").all()) {
    const shown = Number((await token.getAttribute("title")).replace("probe ", "").replace("−", "-"));
    assert.ok(Math.abs(shown - scores[Number(await token.getAttribute("data-key"))]) < 0.006);
  }
  await page.getByLabel("Colour replies by").selectOption("");
  await settled(page);
  assert.equal(await page.locator(".probed").count(), 0);
});

test("with a base, both models reply, and the page says why they part", async (t) => {
  const patch = join(scratch, "tuned.patch");
  command(
    "remember",
    "--model",
    model,
    "--chat",
    "--prompt",
    "Hi",
    "--text",
    "in the",
    "--corpus",
    corpus,
    "--out",
    patch,
  );
  const base = join(tinyGPT2, "../tiny-llama"); // It has no chat template of its own.
  const both = await serve("--model", model, "--patch", patch, "--base", base, "--corpus", corpus);
  const page = await open(t, both.at({ reply: 20, chat: JSON.stringify(["Hi"]) }));
  assert.match((await repliesOf(page, "As served"))[0], /^ ?in the/);
  const unserved = await open(t, server.at({ reply: 20, chat: JSON.stringify(["Hi"]) }));
  assert.deepEqual(await repliesOf(page, "Base"), await repliesOf(unserved));
  await page.bringToFront();
  await click(page, button(page, "Why does it part from the base?"));
  const { tokens } = replyOf(model, ["Hi"], "--patch", patch);
  const flags = ["--model", model, "--patch", patch, "--base", base, "--prompt", "Hi", "--largest", "5"];
  const { parts } = command("diff", ...flags, "--token", `id:${tokens[0].token_id}`);
  const bars = page.getByRole("list", { name: "The parts of the gap" });
  await shows(
    bars.locator(".number"),
    parts.map(({ value }) => value),
  );
  await usable(page);
});
