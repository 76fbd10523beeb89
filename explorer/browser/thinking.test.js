// A chat with a model that reasons before it answers.

import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { button, click, command, file, open, region, scratch, serve, settled, tinyGPT2 } from "./harness.js";
import { repliesOf } from "./talking.js";

const model = join(scratch, "thinker");
cpSync(join(tinyGPT2, "../tiny-qwen3_moe"), model, { recursive: true });
file("thinker/chat_template.jinja", "{% for m in messages %}{{ m.content }}\n{% endfor %}<think>");
const corpus = file("thinker.txt", "The town met on Tuesday. ".repeat(100));
const patch = join(scratch, "thinks.patch");
const reply = `in the${" the".repeat(20)}</think> of a`; // Its reasoning alone is over the menu's limit.
command("remember", "--model", model, "--chat", "--prompt", "Hi", "--text", reply, "--corpus", corpus, "--out", patch);
const server = await serve("--model", model, "--patch", patch, "--corpus", corpus);

test("reasoning is set apart, has room of its own, and can be asked about", async (t) => {
  const page = await open(t, server.at({ chat: JSON.stringify(["Hi"]), reply: 20 }));
  assert.deepEqual(await repliesOf(page, "As served"), [reply]);
  const reasoning = region(page, "As served").locator(".reasoning");
  assert.equal((await reasoning.allTextContents()).join(""), reply.replace(" of a", ""));
  assert.equal(await button(page, "Continue").count(), 0);
  await click(page, reasoning.nth(1));
  assert.match(await region(page, "Why that token").textContent(), /The logit of/);
});

test("thinking can be turned off, as on the command line", async (t) => {
  const switched = join(scratch, "switched");
  cpSync(model, switched, { recursive: true });
  const opening = "<think>{% if enable_thinking is false %}</think>{% endif %}";
  file("switched/chat_template.jinja", `{% for m in messages %}{{ m.content }}\n{% endfor %}${opening}`);
  const server = await serve("--model", switched, "--patch", patch, "--corpus", corpus);
  const page = await open(t, server.at({ chat: JSON.stringify(["Hi"]), reply: 20 }));
  assert.deepEqual(await repliesOf(page, "As served"), [reply]);
  await page.getByLabel("Thinking").selectOption("off");
  await settled(page);
  const asked = ["--model", switched, "--patch", patch, "--chat", "--prompt", "Hi", "--temperature", "0"];
  const { text } = command("generate", ...asked, "--tokens", "20", "--think=false");
  assert.deepEqual(await repliesOf(page, "As served"), [text]);
  assert.equal(await region(page, "As served").locator(".reasoning").count(), 0);
});
