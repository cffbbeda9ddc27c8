// What outlives a reload, and the history.
import assert from "node:assert/strict";
import { eventually, pageTests, parts, says } from "./support/page.js";
import { fixture } from "./support/servers.js";

const test = pageTests();
const SMALL = { link: "#v=1&dModel=16&heads=2&layers=1" };

const storedFiles = (page) => page.evaluate(async () => (await (await caches.open("attnscope-files-v1")).keys()).length);
const stores = (page, count) => eventually(async () => assert.equal(await storedFiles(page), count));

test(
  "a reload keeps the trained model, the pinned run and the files, until they are cleared",
  async (ui) => {
    await ui.tab("Training").click();
    await ui.button("Single step").click();
    await says(ui.subject, /after 1 step/);
    await ui.tab("Compare").click();
    await ui.button("Pin this run").click();
    const trained = await says(ui.subject, /compared with the pinned run$/);
    await ui.drop(fixture("attention/nan_row.npy"));
    await ui.box("Tokens").fill("a b c d e f g h i j");
    const readout = await says(ui.readout, /^a → a/);
    await stores(ui.page, 3);

    await ui.page.reload();
    assert.equal(await says(ui.readout, /^a → a/), readout);
    await ui.page.goBack();
    await eventually(async () => assert.equal(await ui.subject.innerText(), trained));
    await says(ui.verdict, /^Both sets of attention agree/);
    assert.equal(await ui.alert.count(), 0);

    await ui.unfold("Kept in this browser");
    await ui.button("Clear them and start afresh").click();
    await says(ui.subject, /^An untrained encoder: 3 layers/);
    await stores(ui.page, 0);
    await ui.page.reload();
    await ui.tab("My files").click();
    await says(ui.page.locator("main"), /^Drop your model's attention/);
  },
  SMALL,
);

test("a file that the browser will not store is named, before and after the reload", async (ui) => {
  const session = await ui.context.newCDPSession(ui.page);
  await session.send("Storage.overrideQuotaForOrigin", { origin: ui.site.origin, quotaSize: 1000 });
  await ui.drop(fixture("attention/healthy.npy"));
  await says(ui.page.locator("main > .notice"), /healthy\.npy will be gone after a reload/);
  await ui.page.reload();
  await says(ui.alert, /healthy\.npy could not be kept/);
});

test("two pages at once keep their own state, and each other's files", async (ui) => {
  await ui.drop(fixture("attention/nan_row.npy"));
  await stores(ui.page, 1);
  await eventually(async () => assert.match(await ui.page.evaluate(() => localStorage.getItem("attnscope-v1-state")), /nan_row/));
  const other = parts(await ui.context.newPage());
  await other.page.goto(ui.site.url);
  await says(other.readout, /→/);
  await other.drop(fixture("attention/healthy.npy"));
  await says(other.subject, /^healthy\.npy/);
  await stores(ui.page, 2);
  await ui.page.reload();
  await says(ui.subject, /^nan_row\.npy/);
});

test(
  "a model that one tab trained outlives an older tab's later click",
  async (ui) => {
    const newer = parts(await ui.context.newPage());
    await newer.page.goto(ui.page.url());
    await newer.tab("Training").click();
    await newer.button("Single step").click();
    const trained = await says(newer.subject, /after 1 step/);
    await stores(ui.page, 1);
    await newer.page.close({ runBeforeUnload: true });
    await ui.number("Layers").fill("2");
    await eventually(async () => assert.match(await ui.page.evaluate(() => localStorage.getItem("attnscope-v1-state")), /"is_from_elsewhere":true/));
    await ui.page.goto(`${ui.site.url}icon.svg`);

    const next = parts(await ui.context.newPage());
    await next.page.goto(ui.site.url);
    await says(next.subject, /^An untrained encoder: 2 layers/);
    await next.button("Bring it back").click();
    await eventually(async () => assert.equal(await next.subject.innerText(), trained));
  },
  SMALL,
);

test("Undo brings back what a sample replaced, and Back leaves the tour with nothing changed", async (ui) => {
  await ui.box("Text").fill("my own words");
  await says(ui.subject, /3 queries/);
  await ui.button("Tour").click();
  await ui.button("Next").click();
  await ui.button("Back").click();
  await says(ui.page.getByRole("region", { name: "Tour" }), /^1 of 4/);
  await ui.page.goBack();
  await eventually(async () => assert.equal(await ui.box("Text").inputValue(), "my own words"));

  await ui.drop(fixture("attention/healthy.npy"));
  await says(ui.subject, /^healthy\.npy/);
  await ui.unfold("Sample files");
  await ui.button("One row of NaN").click();
  await says(ui.subject, /^nan_row\.npy/);
  await ui.button("Undo").dblclick();
  await says(ui.subject, /^healthy\.npy/);
});

test("the theme and the endpoint of version 1 still hold, and a damaged state is reported", async (ui) => {
  await ui.context.addInitScript(() => {
    localStorage.setItem("attnscope-v1-theme", "dark");
    sessionStorage.setItem("attnscope-v1-state", '{"version":1,"tabs":7');
  });
  await ui.page.reload();
  await says(ui.alert, /is damaged/);
  await says(ui.subject, /^An untrained encoder/);
  assert.equal(await ui.button("Dark theme").getAttribute("aria-pressed"), "true");
  await ui.tab("Pretrained").click();
  assert.equal(await ui.box("Hub endpoint").inputValue(), ui.hub.origin);
});
