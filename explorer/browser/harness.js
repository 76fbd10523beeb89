// Starts the real command and a real browser. check.sh sets YATBOX, YATBOX_BROWSER, and CHROMIUM or FIREFOX.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import axe from "axe-core";
import { chromium, firefox } from "playwright-core";

export const scratch = mkdtempSync(join(tmpdir(), "yatbox-"));
export const tinyGPT2 = join(import.meta.dirname, "../../internal/testenv/testdata/tiny-gpt2");
const env = { ...process.env, YATBOX_BACKEND: "go", YATBOX_CACHE: scratch };
const inFirefox = process.env.YATBOX_BROWSER === "firefox";
const downloads = mkdtempSync(join(scratch, "downloads-"));
const browsers = new Map();
const servers = [];

/**
 * An ordinary Firefox is driven by WebDriver BiDi, which can't emulate a colour scheme. So there is a Firefox for each
 * scheme. Playwright 1.65 asks for that emulation regardless, which is why package.json stays at 1.64.
 */
async function browserFor(colorScheme) {
  const name = inFirefox ? colorScheme : "chromium";
  if (!browsers.has(name)) browsers.set(name, await launch(colorScheme));
  return browsers.get(name);
}

function launch(colorScheme) {
  if (!inFirefox) return chromium.launch({ executablePath: process.env.CHROMIUM });
  return firefox.launch({
    channel: "moz-firefox",
    executablePath: process.env.FIREFOX,
    downloadsPath: downloads,
    firefoxUserPrefs: { "layout.css.prefers-color-scheme.content-override": colorScheme === "dark" ? 0 : 1 },
  });
}

after(async () => {
  await Promise.all([...browsers.values()].map((browser) => browser.close()));
  await Promise.all(servers.map((server) => server.stop()));
  rmSync(scratch, { recursive: true });
});

export function file(name, content) {
  writeFileSync(join(scratch, name), content);
  return join(scratch, name);
}

/** Runs a line as a person would in a shell, in the scratch folder. */
export const shell = (line) =>
  String(execFileSync("sh", ["-c", `yatbox() { "$YATBOX" "$@"; }; ${line}`], { env, cwd: scratch, stdio: "pipe" }));

export function command(...args) {
  return JSON.parse(execFileSync(process.env.YATBOX, [...args, "--json"], { env, maxBuffer: 1 << 28, stdio: "pipe" }));
}

export async function serve(...args) {
  const child = spawn(process.env.YATBOX, ["serve", "--port", "0", "--json", ...args], {
    env,
    stdio: ["ignore", "pipe", "inherit"],
  });
  const ended = once(child, "exit");
  const [line] = await Promise.race([once(createInterface(child.stdout), "line"), ended]);
  const { url } = JSON.parse(line);
  const post = (verb, request) =>
    fetch(url.replace("/?", `/api/${verb}?`), { method: "POST", body: JSON.stringify(request) });
  const call = async (verb, request) => (await post(verb, request)).json();
  const server = {
    post,
    call,
    at: (state) => `${url}#${new URLSearchParams(state)}`,
    stop: () => (child.kill("SIGINT"), ended),
    async indexed() {
      while ((await call("index", {})).stage) await sleep(100);
    },
  };
  servers.push(server);
  return server;
}

/** Opens a page. The test fails if it throws, opens a dialog, or asks anything of another origin. */
export async function open(t, address, options = {}) {
  const browser = await browserFor(options.colorScheme ?? "light");
  const context = await browser.newContext({ viewport: { width: 1366, height: 900 }, ...options });
  const page = await context.newPage();
  page.setDefaultTimeout(20_000);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => (faults.push(dialog.message()), dialog.dismiss()));
  page.on("console", (message) => message.text().includes("Content Security Policy") && faults.push(message.text()));
  page.on(
    "request",
    (request) =>
      ["null", new URL(address).origin].includes(new URL(request.url()).origin) || faults.push(request.url()),
  );
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(address);
  await settled(page);
  return page;
}

/** Waits until the page has drawn its address, and nothing that shows is loading. */
export async function settled(page) {
  await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve))));
  await page.waitForFunction(
    () =>
      document.querySelector("header") &&
      ![...document.querySelectorAll('[aria-busy="true"]')].some((e) => e.checkVisibility()),
  );
}

export async function click(page, locator) {
  await locator.click();
  await settled(page);
}

export async function type(page, label, text) {
  const control = page.getByLabel(label, { exact: true }).and(page.locator("input:visible, textarea:visible"));
  await replaceText(control, text);
  await control.dispatchEvent("change");
  await settled(page);
}

/** In Firefox, Playwright's own `fill` adds to the number in a box, in place of replacing it. */
export async function replaceText(control, text) {
  if ((await control.getAttribute("type")) !== "number") return control.fill(text);
  await control.press("ControlOrMeta+A");
  await control.pressSequentially(text);
}

/** Clicks something that downloads a file, and moves the file to the scratch folder. Returns its path there. */
export async function download(page, control) {
  if (!inFirefox) {
    const [saved] = await Promise.all([page.waitForEvent("download"), control.click()]);
    await saved.saveAs(join(scratch, saved.suggestedFilename()));
    return join(scratch, saved.suggestedFilename());
  }
  // Playwright drops Firefox's event for a file that the page made itself, so the folder is watched instead.
  await control.click();
  for (let tries = 0; tries < 400; tries++) {
    await sleep(50);
    const [name, ...others] = readdirSync(downloads);
    if (!name || others.length || name.endsWith(".part") || !statSync(join(downloads, name)).size) continue;
    renameSync(join(downloads, name), join(scratch, name));
    return join(scratch, name);
  }
  assert.fail("nothing was downloaded");
}

/** Downloads the patch, and returns the command that the page shows for it. */
export async function patchCommand(page) {
  await download(page, button(page, "Download patch"));
  await settled(page);
  return page.locator(".command:visible").textContent();
}

/** Keeps the next request of a verb from the server. `arrived` gives its route, to continue or abort. */
export async function hold(page, verb) {
  let caught;
  const arrived = new Promise((resolve) => (caught = resolve));
  await page.route(`**/api/${verb}`, caught, { times: 1 });
  return { arrived };
}

/** Lets through only the first lines of a verb's next stream, as if the server were slow. */
export function stall(page, verb, lines) {
  return page.evaluate(
    ([verb, lines]) => {
      const { fetch } = window;
      window.fetch = async (address, options) => {
        const response = await fetch(address, options);
        if (address !== `api/${verb}`) return response;
        window.fetch = fetch;
        const start = (await response.text()).split("\n").slice(0, lines).join("\n");
        return new Response(
          new ReadableStream({
            start(stream) {
              stream.enqueue(new TextEncoder().encode(`${start}\n`));
              options.signal?.addEventListener("abort", () => stream.error(options.signal.reason));
            },
          }),
        );
      };
    },
    [verb, lines],
  );
}

export const last = (lens) => lens.layers.at(-1).top.map(({ score }) => score);
export const region = (page, name) => page.getByRole("region", { name, exact: true });
export const button = (page, name) => page.getByRole("button", { name, exact: true });

/** Checks that the numbers which a locator shows are the wanted ones, to the digits shown. */
export async function shows(locator, wanted) {
  const texts = await locator.allTextContents();
  assert.equal(texts.length, wanted.length);
  assert.ok(texts.length > 0);
  texts.forEach((text, i) => {
    const [, number, decimals, percent] = /([−+]?\d+\.(\d+))(%?)$/.exec(text);
    const error = Math.abs(Number(number.replace("−", "-")) - wanted[i] * (percent ? 100 : 1));
    assert.ok(error <= (text.includes("<") ? 1 : 0.51) * 10 ** -decimals.length, `${text} is not ${wanted[i]}`);
  });
}

/** Checks contrast, names and roles with axe, and that nothing is wider than the window. */
export async function usable(page) {
  await page.evaluate(axe.source);
  // Text that is fading in has less contrast than it will have.
  await page.waitForFunction(() => document.getAnimations().every(({ playState }) => playState !== "running"));
  const { violations } = await page.evaluate(() =>
    window.axe.run({ runOnly: ["wcag2a", "wcag2aa"], resultTypes: ["violations"] }),
  );
  assert.deepEqual(
    violations.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`),
    [],
  );
  const wide = await page.evaluate(() =>
    [document.documentElement, ...document.querySelectorAll("dialog[open], .panel")]
      .filter((e) => e.scrollWidth > e.clientWidth)
      .map((e) => e.outerHTML.slice(0, 80)),
  );
  assert.deepEqual(wide, []);
}
