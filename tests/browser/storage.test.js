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
    await says(ui.page.locator("aside"), /Until this tab has a model/);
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
