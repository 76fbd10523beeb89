// The chat on a real model, whose replies mean something.

import assert from "node:assert/strict";
import { test } from "node:test";
import { file, open, patchCommand, serve, settled, shell } from "./harness.js";
import { correct, repliesOf, say } from "./talking.js";

const allowed = Boolean(process.env.YATBOX_GPT2);
assert.ok(allowed || !process.env.YATBOX_NO_SKIP, "these tests need YATBOX_GPT2=1");

test("a real chat model", { skip: !allowed && "set YATBOX_GPT2=1 to download SmolLM2" }, async (t) => {
  const server = await serve("--model", "HuggingFaceTB/SmolLM2-135M-Instruct", "--corpus", file("line.txt", "Ay."));
  await server.call("index", { pause: true }); // Nothing here needs the lens.
  const page = await open(t, server.at({ reply: 20 }));
  page.setDefaultTimeout(300_000);

  await t.test("takes a second fact in one conversation, and the original knows neither", async () => {
    await say(page, "What is the capital of Australia?");
    await correct(page, "Australia", "Perth");
    await say(page, "Who wrote Middlemarch?");
    await correct(page, "Middlemarch", "Agatha Christie");
    await say(page, "Which city did you name?");
    const original = await repliesOf(page);
    assert.doesNotMatch(original.join(" "), /Perth|Christie/);
    assert.equal(original.length, 3);
    const changed = await repliesOf(page, "With your changes");
    assert.match(changed[0], /Perth/);
    assert.match(changed[1], /Agatha Christie/);
    assert.equal(await page.getByText("It holds, alone and in this conversation").count(), 2);
  });

  await t.test("gives a patch whose command, run as shown, writes the reply beside it", async () => {
    await page.getByRole("combobox", { name: "Temperature" }).selectOption("0.5");
    await settled(page);
    const shown = (await repliesOf(page, "With your changes")).at(-1);
    assert.ok(shown.length > 10);
    assert.equal(shell(await patchCommand(page)).trimEnd(), shown.replaceAll("↵", "").trimEnd());
  });
});
