// Accessibility, other browsers, offline use, memory, and a worker that dies.
import assert from "node:assert/strict";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test as plainTest } from "node:test";
import axe from "axe-core";
import { eventually, pageTests, says } from "./support/page.js";
import { ROOT, TINY, fixture, releaseIn, serveHub, serveSite } from "./support/servers.js";
import { launch } from "./support/webdriver.js";

const test = pageTests();

for (const [colorScheme, width] of [["light", 1400], ["dark", 390]]) {
  const body = async (ui) => {
    await ui.page.evaluate(axe.source);
    const audit = async (state) => {
      await eventually(async () => assert.equal(await ui.page.locator(".old").count(), 0));
      const { violations } = await ui.page.evaluate(() => globalThis.axe.run());
      assert.deepEqual(violations.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`), [], state);
      assert.equal(await ui.page.evaluate(() => document.documentElement.scrollWidth), width, state);
    };
    await audit("at the start");
    await ui.button(/Attention is sparse/).click();
    for (const name of ["Share", "Export", "Tour", "End the tour", /^More/]) {
      await ui.button(name).click();
      await audit(name);
    }
    for (const fold of ["Architecture", "Masks", "Break it", "Sort", "Summaries", "Kept in"]) await ui.unfold(fold);
    await ui.choose("Bug", "Padding mask forgotten");
    for (const tab of ["Arcs", "Rollout", "Sweep", "Steps", "Layers", "Ablation", "Compare", "Training"]) {
      await ui.tab(tab).click();
      await audit(tab);
    }
    await ui.button("Single step").click();
    await says(ui.subject, /after 1 step/);
    await audit("in training");
    for (const tab of ["Predictions", "My files", "Pretrained"]) {
      await ui.tab(tab).click();
      await audit(tab);
    }
    await ui.button(/^BERT tiny/).click();
    await says(ui.subject, /bert_uncased/);
    await audit("a pretrained model");
    await ui.drop(fixture("own/unknown_names.safetensors"), fixture("attention/nan_row.npy"));
    await says(ui.subject, /nan_row/);
    await audit("with files");
    await ui.page.goto(`${ui.site.url}?embed=heatmap`);
    await says(ui.readout, /→/);
    await ui.page.evaluate(axe.source);
    await audit("embedded");
  };
  test(`axe finds nothing and nothing overflows, ${colorScheme} and ${width} pixels wide`, body, { colorScheme, newcomer: true, viewport: { width, height: 900 } });
}

test("the policy blocks inline script", async (ui) => {
  const other = await ui.context.newPage();
  await other.goto(ui.site.url);
  const ran = await other.evaluate(() => {
    document.head.append(Object.assign(document.createElement("script"), { textContent: "window.ran = true" }));
    return globalThis.ran;
  });
  assert.equal(ran, undefined);
  assert.match(await other.locator("meta[http-equiv]").getAttribute("content"), /script-src 'self' 'wasm-unsafe-eval';/);
});

test("a worker that dies is replaced, and the settings and files come back", async (ui) => {
  await ui.drop(fixture("encoders/post_relu.safetensors"));
  await ui.choose("Heads", "4");
  await says(ui.subject, /^post_relu/);
  const [worker] = ui.page.workers();
  await worker.evaluate(() => postMessage({ died: "as a trap would report it" }));
  await says(ui.alert, /engine stopped, and was started again/);
  await ui.choose("Heads", "2");
  await says(ui.subject, /^post_relu.* 2 heads/);
  await eventually(async () => assert.equal(await ui.alert.count(), 1));
  assert.notEqual(ui.page.workers()[0], worker);
});

test(
  "after one visit the page and its models work offline, and a new release replaces it",
  async (ui) => {
    const folder = mkdtempSync(join(tmpdir(), "attnscope-"));
    cpSync(join(ROOT, "dist"), folder, { recursive: true });
    const [site, hub] = await Promise.all([serveSite({ folder }), serveHub()]);
    const releases = () => ui.page.evaluate(async () => (await caches.keys()).filter((name) => name.includes(location.origin)));
    try {
      await ui.page.goto(`${site.url}#v=1&tab=pretrained&model=${TINY}&endpoint=${hub.origin}`);
      await ui.button(/^Download 18 MB/).click();
      await says(ui.subject, /bert_uncased/);
      await ui.page.evaluate(() => navigator.serviceWorker.ready.then(() => true));
      await eventually(async () => assert.ok(await ui.page.evaluate(async (file) => Boolean(await caches.match(file)), `${releaseIn(folder)}/engine/tokenizer/tokenizer_bg.wasm`)));
      assert.ok(site.requests.indexOf("/offline.js") > site.requests.indexOf(`/${releaseIn(folder)}/engine/threads/attnscope_bg.wasm`));

      const edit = (file, from, to) => writeFileSync(join(folder, file), readFileSync(join(folder, file), "utf8").replace(from, to));
      edit("index.html", "<title>", '<meta name="new"><title>');
      edit("offline.js", 'version: "', 'version: "new');
      await ui.page.reload();
      assert.equal(await ui.page.locator("meta[name=new]").count(), 1);
      await eventually(async () => assert.match((await releases()).join(), / newrelease-\d+$/));
      await eventually(async () => assert.ok(await ui.page.evaluate(() => navigator.serviceWorker.ready.then(({ installing, waiting }) => !installing && !waiting))));
    } finally {
      site.close();
      hub.close();
      rmSync(folder, { recursive: true });
    }
    await ui.page.reload();
    await says(ui.subject, /bert_uncased/);
    assert.equal(await ui.page.locator("meta[name=new]").count(), 1);
  },
  { serviceWorkers: "allow" },
);

/** The main job, written to run inside any browser. Returns what the page said at each stage. */
async function mainJob(endpoint) {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const until = async (condition) => {
    while (!condition()) {
      if (all("[role=alert]").length) throw new Error(all("[role=alert]")[0].textContent);
      await new Promise((resolve) => setTimeout(resolve, 30));
    }
  };
  const type = (name, value) => Object.assign(all("label").find((label) => label.textContent === name).control, { value }).dispatchEvent(new Event("input", { bubbles: true }));
  const click = (text) => all("button").find((button) => button.textContent.startsWith(text)).click();
  const stage = async (heads) => {
    await until(() => all(".thumbnail").length === heads && all("[aria-label=Verdict]")[0].textContent.includes(`of ${heads} heads`));
    const canvas = all(".layers canvas")[0];
    await until(() => canvas.getContext("2d").getImageData(canvas.width / 2, canvas.height / 2, 1, 1).data[3] === 255);
    return all("[aria-label=Verdict]")[0].textContent;
  };
  const verdicts = [await stage(24)];
  type("Layers", "2");
  verdicts.push(await stage(16));
  click("Pretrained");
  await until(() => all(".model").length);
  type("Hub endpoint", endpoint);
  click("MiniLM");
  click("More");
  return [...verdicts, await stage(72), all("aside footer")[0].textContent];
}

for (const [name, engine] of [["firefox", /relaxed SIMD/i], ["webkit", /Engine: SIMD, 1 thread/]]) {
  plainTest(`the main job works in ${name}`, { skip: name === "webkit" && process.platform !== "linux" }, async () => {
    const [site, hub] = await Promise.all([serveSite({ isolated: true }), serveHub()]);
    const browser = await launch(name);
    try {
      await browser.goto(site.url);
      const [fresh, smaller, pretrained, footer] = await browser.evaluate(mainJob, hub.origin);
      assert.match(fresh, /^Rows are valid\. Not sparse.* 11\.5 of 12 keys/);
      assert.match(smaller, /^Rows are valid\. Not sparse/);
      assert.match(pretrained, /^Rows are valid\. 25 of 72 heads are sparse.* 5\.1 of 16 keys/);
      assert.match(footer, engine);
    } finally {
      site.close();
      hub.close();
      await browser.close();
    }
  });
}
