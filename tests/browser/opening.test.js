// The first minute of a newcomer, and a view in a frame on another page.
import assert from "node:assert/strict";
import { eventually, pageTests, parts, says } from "./support/page.js";
import { TINY } from "./support/servers.js";

const test = pageTests();
const LAPTOP = { newcomer: true, viewport: { width: 1280, height: 800 } };
const SMALL = "#v=5&dModel=16&heads=1&layers=1";

async function isInSight(locator) {
  const { y, height } = await locator.boundingBox();
  assert.ok(y >= 0 && y + height <= locator.page().viewportSize().height + 1, `it is from ${y} to ${y + height}`);
}
const focused = (page) => page.evaluate(() => document.activeElement.textContent);

test("the opening screen has at most 28 controls, the checklist and the whole heatmap", async (ui) => {
  await says(ui.page.locator(".checklist"), /Gradients are steady\s+layers within/);
  const controls = await ui.page.locator(":is(button, input, select, textarea, summary, a):not(.thumbnail):visible").count();
  assert.ok(controls <= 28, `${controls}`);
  for (const part of [ui.readout, ui.heatmap, ui.thumbnails.last()]) await isInSight(part);
  await ui.button(/^More/).click();
  await says(ui.page.locator("aside"), /Seed[^]*Kept in this browser[^]*Engine: /);
  await ui.page.reload();
  await ui.tab("Training").waitFor();
}, LAPTOP);

test("three clicks show flat, sparse and broken attention, and a link trains the model again", async (ui) => {
  const why = ui.page.locator(".why");
  await says(why, /flat, and should be/);
  await ui.button("Trained").click();
  await says(why, /has learned a toy task/);
  await ui.button(/^Yes Attention is sparse 1 of 1 head/).click();
  await ui.page.getByRole("region", { name: "Evidence" }).getByRole("img", { name: /^Entropy by layer/ }).waitFor();

  await ui.button("Share").click();
  const other = await ui.browser.newPage({ viewport: LAPTOP.viewport });
  await other.goto(await ui.box("Link").inputValue());
  await says(other.locator(".why"), /has learned a toy task/);
  await eventually(async () => assert.equal(await parts(other).pixels(".thumbnail canvas"), await ui.pixels(".thumbnail canvas")));
  await other.close();

  await ui.button("With a bug").click();
  await says(ui.headline, /^Error: Mask inverted/);
  await ui.button(/^No Attention is sparse/).waitFor();
  assert.deepEqual(ui.hub.requests, []);
}, { ...LAPTOP, link: SMALL });

test("a term explains itself on hover and on focus", async (ui) => {
  const meaning = (term) => term.evaluate((element) => getComputedStyle(element, "::after").content);
  const [query, sink] = ["query", "sink"].map((word) => ui.page.locator(".guide dfn", { hasText: word }));
  assert.equal(await meaning(query), "none");
  await query.hover();
  assert.match(await meaning(query), /row of a map/);
  await sink.focus();
  assert.match(await meaning(sink), /rests/);
}, LAPTOP);

test("menus close on Escape and when the focus leaves, and the tour's buttons come first", async (ui) => {
  await ui.button("Export").click();
  await ui.button("CSV").focus();
  await ui.page.keyboard.press("Escape");
  await ui.button("CSV").waitFor({ state: "detached" });
  assert.equal(await focused(ui.page), "Export");
  await ui.page.keyboard.press("Enter");
  await ui.button("Download model").focus();
  await ui.page.keyboard.press("Tab");
  await ui.button("CSV").waitFor({ state: "detached" });

  await ui.button("Tour").click();
  await eventually(async () => assert.equal(await focused(ui.page), "Next"));
  assert.equal(await ui.page.getByRole("button").first().innerText(), "Next");
  await ui.button("End the tour").click();
  await eventually(async () => assert.equal(await focused(ui.page), "Tour"));
}, LAPTOP);

test("a comparison's maps stand in one row, and a training warning leads to its chart", async (ui) => {
  await eventually(async () => assert.equal(await ui.heatmap.count(), 3));
  const tops = await ui.heatmap.evaluateAll((maps) => maps.map((map) => map.getBoundingClientRect().top));
  assert.equal(new Set(tops).size, 1);
  await ui.page.goto(`${ui.site.url}${SMALL}&task=reverse&steps=3&training=steps%3D3`);
  await says(ui.subject, /after 3 steps/);
  await ui.button("Show me").click();
  await eventually(() => isInSight(ui.page.getByRole("img", { name: /^Loss by step/ })));
  for (const name of ["The grid", "The layers' charts", "The training curves"]) {
    await ui.button("Export").click();
    const { bytes } = await ui.download(ui.button(`${name} as PNG`));
    assert.equal(bytes.toString("latin1", 1, 4), "PNG");
    await ui.page.keyboard.press("Escape");
  }
}, { ...LAPTOP, link: "#v=5&bug=no-scale&compare=correct" });

test("on a phone, a tap on a head shows it", async (ui) => {
  await ui.button(/^Layer 0, head 2/).tap();
  await says(ui.title, /Layer 0, head 2/);
  await eventually(() => isInSight(ui.heatmap));
}, { newcomer: true, hasTouch: true, viewport: { width: 390, height: 844 } });

/** All that the origin has stored. */
const stored = (page) =>
  page.evaluate(async () => {
    const entries = [];
    for (const name of await caches.keys()) entries.push(name, ...(await (await caches.open(name)).keys()).map(({ url }) => url));
    return { entries, local: { ...localStorage }, session: { ...sessionStorage }, history: history.length };
  });

test("Share's frame shows each view alone, and leaves what the visitor has stored alone", async (ui) => {
  await ui.button("Dark theme").click();
  await ui.button("Share").click();
  const frames = {};
  for (const view of ["Heatmap", "Grid", "Steps", "Sweep"]) {
    await ui.choose("Embed", view);
    frames[view] = await ui.box("Frame").inputValue();
  }
  await ui.number("Layers").fill("5");
  await ui.page.route("**/course", (route) => route.fulfill({ contentType: "text/html", body: "<title>A course</title>" }));
  await ui.page.goto(`${ui.site.url}course`);
  const before = await stored(ui.page);
  const show = async (html) => {
    await ui.page.evaluate((html) => (document.body.innerHTML = html), html);
    return ui.page.frameLocator("iframe");
  };

  for (const [view, part] of [["Heatmap", ".layers"], ["Grid", ".grid"], ["Steps", ".lesson *"], ["Sweep", ".lesson svg"]]) {
    const frame = await show(frames[view]);
    await frame.locator(part).first().waitFor();
    await says(frame.locator("footer"), /No fault found[^]*2 layers/);
    assert.equal(await frame.locator("header, aside, .verdict").count(), 0);
    const root = frame.locator("html");
    assert.deepEqual(await root.evaluate((html) => [html.scrollWidth, html.scrollHeight, html.dataset.theme]), [760, 520, "light"]);
    assert.match(await frame.getByRole("link", { name: "Open in attnscope" }).getAttribute("href"), /\/#v=5&.*layers=2/);
  }

  const link = `#v=5&tab=pretrained&model=${TINY}&endpoint=${encodeURIComponent(ui.hub.origin)}`;
  const frame = await show(`<iframe src="${ui.site.url}?embed=grid${link}" width="760" height="520"></iframe>`);
  await frame.getByRole("button", { name: /^Download/ }).click();
  await says(frame.locator("footer"), /bert_uncased/);
  await says((await show(`<iframe src="${ui.site.url}?embed=pie"></iframe>`)).getByRole("alert"), /“pie” cannot be embedded/);
  assert.deepEqual(await stored(ui.page), before);
}, { newcomer: true, link: "#v=5&dModel=16&heads=2&layers=2" });
