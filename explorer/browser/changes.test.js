// Changes to the model meet each other, the history, and a model's own memories.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  button,
  click,
  file,
  hold,
  open,
  patchCommand,
  region,
  replaceText,
  serve,
  settled,
  shell,
  stall,
  type,
  usable,
} from "./harness.js";

const corpus = file("line.txt", "Ay.");
const server = await serve("--corpus", corpus);
const gain = (gain, layer = 2, index = 7) => JSON.stringify([{ kind: "slot", layer, index, gain }]);
const experiment = (state) => ({ view: "experiment", prompt: "ROMEO:\n", length: 20, temperature: 0, ...state });
const written = (page) => region(page, "With your changes").locator(".added").textContent();
const box = (page) => page.getByRole("spinbutton", { name: /^Gain of/ });
const gainIs = (page, value) =>
  page.waitForFunction((value) => document.querySelector(".changes [type=number]").value === value, value);

async function setGain(page, value) {
  await replaceText(box(page), value);
  await box(page).press("Enter");
  await settled(page);
}

test("a patch's line holds under a gain, is silenced by its own 0, and shows no raw activation", async (t) => {
  const changes = [{ kind: "line", prompt: "ROMEO:\n", text: "zqx" }];
  const patch = file("a line.patch", Buffer.from(await (await server.post("patch", { changes })).arrayBuffer()));
  const { first } = await server.call("lessons", { changes });
  const patched = await serve("--corpus", corpus, "--patch", patch);
  const page = await open(t, patched.at(experiment({ changes: gain(30, 0, 110) })));
  assert.match(await written(page), /^zqx/);

  await page.goto(patched.at({ view: "graph", prompt: "ROMEO:\n", nodes: 30, draw: "slots" }));
  await click(page, page.getByLabel("What feeds it").getByRole("link", { name: `slot 2:${first}` }));
  assert.doesNotMatch(await page.getByLabel("Node", { exact: true }).innerText(), /\d{4}\.\d/);
  await click(page, page.getByRole("heading").getByRole("link", { name: `slot 2:${first}` }));
  assert.match(await page.getByRole("dialog").innerText(), /ROMEO:↵zqx\D*\nfires\n\D*$/);

  await click(page, button(page, "Turn it off"));
  await page.goto(patched.at(experiment({ changes: gain(0, 2, first) })));
  await settled(page);
  assert.doesNotMatch(await written(page), /^z/);
  assert.equal(JSON.parse(shell(`${await patchCommand(page)} --json`)).text, await written(page));
});

test("a lesson's end keeps what was changed while it ran", async (t) => {
  const page = await open(t, server.at(experiment({ changes: gain(3) })));
  await click(page, page.getByText("Teach a line"));
  await type(page, "Continue with", "zqx");
  const { arrived } = await hold(page, "lessons");
  await button(page, "Teach the line").click();
  const lesson = await arrived;
  await setGain(page, "5");
  await lesson.continue();
  await page.getByText("It holds").waitFor();
  await settled(page);
  assert.deepEqual([await box(page).inputValue(), await page.locator(":focus").inputValue()], ["5", "5"]);
  assert.match(await written(page), /^zqx/);
});

test("Undo stays right after Back and a reload, and keeps the prompt", async (t) => {
  const page = await open(t, server.at(experiment({ changes: gain(1) })));
  for (const value of ["2", "3", "4"]) await setGain(page, value);
  await page.goBack();
  await gainIs(page, "3");
  await button(page, "Undo").click();
  await gainIs(page, "2");
  await page.goBack();
  await gainIs(page, "3");
  await type(page, "Prompt", "To be");
  await page.reload();
  await button(page, "Undo").click();
  await gainIs(page, "2");
  assert.equal(await page.locator("textarea").inputValue(), "To be");
  await button(page, "Undo").click();
  await gainIs(page, "1");
  assert.ok(await button(page, "Undo").isDisabled());
});

test("Undo outlasts the browser's history", async (t) => {
  const page = await open(t, server.at(experiment({ changes: gain(1) })));
  await setGain(page, "2");
  await page.evaluate(() => {
    for (let i = 0; i < 60; i++) document.querySelectorAll(".strip button")[i % 2].click();
  });
  await settled(page);
  await button(page, "Undo").click();
  await gainIs(page, "1");
});

async function startLesson(page) {
  await click(page, page.getByText("Teach a line"));
  await type(page, "Continue with", "zqxj");
  await button(page, "Teach the line").click();
}

test("a lesson shows its progress, and Cancel leaves its form and no change", async (t) => {
  const page = await open(t, server.at(experiment({ prompt: "KING:\n" })));
  await stall(page, "lessons", 1);
  await startLesson(page);
  await region(page, "Changes")
    .getByText(/^remembering/)
    .waitFor();
  assert.ok(await page.getByRole("progressbar", { name: "The lesson" }).isVisible());
  await usable(page);
  await click(page, button(page, "Cancel"));
  assert.equal(await page.getByLabel("Continue with").inputValue(), "zqxj");
  await page.reload();
  await settled(page);
  assert.ok(await page.getByText("No changes yet").isVisible());
  assert.ok(await button(page, "Cancel").isHidden());
});

test("a lesson goes on after a reload", async (t) => {
  const page = await open(t, server.at(experiment({})));
  const { arrived } = await hold(page, "lessons");
  await startLesson(page);
  await arrived;
  await page.reload();
  await page.getByText("It holds").waitFor();
  await settled(page);
  assert.match(await written(page), /^zqxj/);
});

test("a change that replaces another says so, until it is changed or undone", async (t) => {
  const page = await open(t, server.at(experiment({ changes: gain(3), card: "2:7" })));
  await click(page, button(page, "Turn it off"));
  assert.ok(await page.getByText("replaced the gain of 3 on slot 2:7").isVisible());
  await setGain(page, "2");
  assert.ok(await page.getByText("Your last change replaced").isHidden());
  await page.goBack();
  await gainIs(page, "0");
  await button(page, "Undo").click();
  await gainIs(page, "3");
  assert.ok(await page.getByText("Your last change replaced").isHidden());
});

test("text that broke off is tried again, and the patch's command writes the same", async (t) => {
  const page = await open(t, server.at(experiment({ prompt: "ROMEO:\nI'll ", changes: gain(3), temperature: 0.8 })));
  await page.route("**/api/generate", (route) => route.fulfill({ body: '{"text":"a"}\n{"error":"it broke"}\n' }), {
    times: 1,
  });
  await setGain(page, "50");
  await click(page, button(page, "Try again"));
  assert.equal(JSON.parse(shell(`${await patchCommand(page)} --json`)).text, await written(page));
});
