// What the tests of the chat share: a tiny chat model, and ways to talk to a page.

import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { button, click, command, file, scratch, settled, tinyGPT2, type } from "./harness.js";

/** A tiny random model with a chat template. The template has no start token, unlike the model's plain prompts. */
export function tinyChatModel() {
  const model = join(scratch, "chat");
  cpSync(join(tinyGPT2, "../tiny-llama"), model, { recursive: true });
  file("chat/chat_template.jinja", "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:");
  const config = JSON.parse(readFileSync(join(model, "config.json")));
  file("chat/config.json", JSON.stringify({ ...config, max_position_embeddings: 400 }));
  return model;
}

/** Texts by turns, the user's first, as messages. */
export const asTurns = (texts) => texts.map((content, i) => ({ role: i % 2 ? "assistant" : "user", content }));

/** The command line's greedy reply of 20 tokens. */
export function replyOf(model, texts, ...flags) {
  const messages = file("turns.json", JSON.stringify(asTurns(texts)));
  return command(
    "generate",
    "--model",
    model,
    "--tokens",
    "20",
    "--temperature",
    "0",
    "--messages",
    messages,
    ...flags,
  );
}

export const messageBox = (page) => page.getByLabel("Message", { exact: true });
export const messagesOf = (page) => page.locator(".said.user").allTextContents();

/** One side's replies, as the page spells them. */
export const repliesOf = (page, side = "Original") =>
  page.locator(`section[aria-label^="${side}"] .said`).allTextContents();

/** Sends a message without waiting for its reply. */
export async function send(page, text) {
  await messageBox(page).fill(text);
  await page.keyboard.press("Enter");
}

export async function say(page, text) {
  await send(page, text);
  await settled(page);
}

/** Teaches another answer to the last message, and waits for the replies. */
export async function correct(page, subject, answer) {
  const before = await page.getByText("Taught fact").count();
  await click(page, button(page, "Teach it another answer"));
  await type(page, "Its subject", subject);
  await type(page, "New answer", answer);
  await button(page, "Teach the fact").click();
  await page.getByText("Taught fact").nth(before).waitFor();
  await settled(page);
}
