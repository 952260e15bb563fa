// Opens a URL in headless Chromium. Each line of input is a step, [name, ...arguments], and gets one
// line of JSON in answer; a step that fails ends the process.

import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const { chromium } = createRequire(new URL("../../fixtures/package.json", import.meta.url))(
  "playwright-core",
);
const [executablePath, url] = process.argv.slice(2);

const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
const context = await browser.newContext({ viewport: { width: 1440, height: 900 } });
const page = await context.newPage();
page.setDefaultTimeout(45_000);

const problems = [];
page.on("pageerror", (error) => problems.push(error.message));
page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
page.on("request", (request) => {
  if (new URL(request.url()).origin !== new URL(url).origin) problems.push(`fetched ${request.url()}`);
});

let release;
const steps = {
  /** Keeps the next request for `path` on its way until the step `release`. */
  async hold(path) {
    const released = new Promise((resolve) => (release = resolve));
    await page.route(`**${path}`, (route) => released.then(() => route.continue()), { times: 1 });
  },
  release: () => release(),
  see: (selector, hasText) => page.locator(selector, { hasText }).first().waitFor(),
  type: (text) => page.keyboard.type(text),
  paste: (text) => page.keyboard.insertText(text),
  value: (selector) => page.locator(selector).first().inputValue(),
  async tabTo(selector) {
    const target = page.locator(selector).first();
    for (
      let presses = 0;
      !(await target.evaluate((element) => element === document.activeElement));
      presses++
    ) {
      if (presses > 200) throw new Error(`the Tab key does not reach ${selector}`);
      await page.keyboard.press("Tab");
    }
  },
  async background(colorScheme) {
    await page.emulateMedia({ colorScheme });
    return page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  },
  doubleClick: (selector) => page.locator(selector).first().dblclick(),
  click: (selector) => page.locator(selector).first().click(),
  texts: (selector) => page.locator(selector).allInnerTexts(),
  async reload() {
    await page.reload();
  },
  async openTabs(count) {
    for (let tab = 0; tab < count; tab++) await (await context.newPage()).goto(url);
    await page.bringToFront();
  },
  /** What is cut off or sticks out at this width. */
  async clipped(width, selector) {
    await page.setViewportSize({ width, height: 900 });
    const isClipped = (element) =>
      element.scrollWidth > element.clientWidth + 1 || element.getBoundingClientRect().right > innerWidth;
    const elements = await page.locator(selector).all();
    const texts = elements.map(async (it) => ((await it.evaluate(isClipped)) ? it.innerText() : []));
    return (await Promise.all(texts)).flat();
  },
  problems: () => problems,
};

try {
  await page.goto(url);
  for await (const line of createInterface({ input: process.stdin })) {
    const [name, ...rest] = JSON.parse(line);
    console.log(JSON.stringify((await steps[name](...rest)) ?? null));
  }
} catch (error) {
  console.error(error, problems, await page.innerText("body"));
  process.exitCode = 1;
} finally {
  await browser.close();
  process.exit();
}
