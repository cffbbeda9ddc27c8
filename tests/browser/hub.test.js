// Pretrained models, from a stand-in for the Hub.
import assert from "node:assert/strict";
import { eventually, pageTests, says } from "./support/page.js";
import { FULL, MINILM, TINY } from "./support/servers.js";

const test = pageTests();

async function load(ui, name) {
  await ui.tab("Pretrained").click();
  await ui.button(name).click();
}

const cachedWeights = (page) =>
  page.evaluate(async () => (await (await caches.open("attnscope-models-v2")).keys()).filter(({ url }) => url.includes("safetensors")).length);

/** A cached model is checked against its host, which takes a few small requests. */
const CHECK_BYTES = 3e6;

test("one click runs the same sentence through MiniLM, which then comes from the cache", async (ui) => {
  await ui.button(/Try MiniLM/).click();
  await says(ui.verdict, /^Rows are valid\. \d+ of 72 heads are sparse/);
  await says(ui.page.locator(".running"), /^\s*\[CLS\] The animal didn ' t cross/);
  assert.ok(ui.hub.requests.every((request) => request.referrer === undefined));

  await ui.box("Text").fill("Hello ☃🙂 world");
  await says(ui.findings, /vocabulary lacks 1 of the tokens: “☃🙂”/);
  await ui.button("Add sentence B").click();
  await says(ui.page.locator(".running"), /\[SEP\] It was late \. \[SEP\]/);

  await eventually(() => assert.match(ui.page.url(), /pair=/));
  ui.hub.bytes = 0;
  await ui.page.reload();
  await says(ui.subject, new RegExp(MINILM));
  assert.ok(ui.hub.bytes < CHECK_BYTES, `${ui.hub.bytes} bytes`);
  await says(ui.page.locator("aside"), /MiniLM-L6-v2 is kept in this browser/);

  await ui.unfold("Cached models");
  await says(ui.page.locator("aside details"), /all-MiniLM-L6-v2 from .* 9\d MB/);
  await ui.button(new RegExp(`^Remove ${MINILM}`)).dblclick();
  await ui.button(new RegExp(`^Keep ${MINILM}`)).click();
  await ui.button(new RegExp(`^Remove ${MINILM}`)).click();
  await says(ui.page.locator("aside details"), /No model is cached/);
});

test("a download shows its bytes, can be cancelled, and leaves nothing in the cache", async (ui) => {
  ui.hub.trouble = "stall";
  await load(ui, /^BERT tiny/);
  await says(ui.page.locator("aside .notice"), /model\.safetensors: .* of 18 MB/);
  await ui.page.locator(".empty").waitFor();
  await ui.tab("Build").click();
  await eventually(async () => assert.equal(await ui.page.locator(".old").count(), 0));
  await ui.tab("Pretrained").click();
  await ui.button("Cancel").click();
  await ui.page.getByRole("progressbar").waitFor({ state: "detached" });
  assert.deepEqual([await ui.alert.count(), await cachedWeights(ui.page)], [0, 0]);
});

test("each failed download is explained, keeps the model in use, and is never cached", async (ui) => {
  await load(ui, /^MiniLM/);
  await says(ui.subject, /MiniLM/);
  for (const [trouble, cause] of [
    [401, /401.*private or gated/],
    [404, /404/],
    [429, /too many requests/],
    ["broken", /broke off/],
    ["short", /download is broken.*cut/],
  ]) {
    ui.hub.trouble = trouble;
    await ui.button(/^BERT tiny/).click();
    await says(ui.alert, cause);
    assert.deepEqual([await ui.thumbnails.count(), await cachedWeights(ui.page)], [72, 1]);
  }
  ui.hub.trouble = undefined;
  await ui.box("Hub name or address").fill(`https://huggingface.co/${TINY}`);
  await ui.button("Load").click();
  await says(ui.subject, /2 layers × 2 heads/);
});

test("a full cache does not fail a load", async (ui) => {
  const session = await ui.context.newCDPSession(ui.page);
  await session.send("Storage.overrideQuotaForOrigin", { origin: ui.site.origin, quotaSize: 1_000_000 });
  await load(ui, /^BERT tiny/);
  await says(ui.subject, /2 layers × 2 heads/);
  assert.equal(await cachedWeights(ui.page), 0);
  await says(ui.page.locator("aside"), /is not kept in this browser/);
  await ui.page.reload();
  await ui.button(/^Download 18 MB/).waitFor();
});

test("a double click fetches one model, Back returns to the one before, and a cached one opens from the list", async (ui) => {
  await ui.tab("Pretrained").click();
  await ui.button(/^BERT tiny/).dblclick({ delay: 100 });
  await says(ui.subject, /2 layers × 2 heads/);
  assert.ok(ui.hub.requests.every((request) => request.url.includes(TINY)));
  await ui.button(/^MiniLM/).click();
  await says(ui.subject, /MiniLM/);
  await ui.page.goBack();
  await says(ui.subject, /2 layers × 2 heads/);

  await ui.unfold("Cached models");
  await eventually(async () => assert.equal(await ui.button(/^Remove/).count(), 2));
  await ui.button(new RegExp(`^${MINILM} from`)).click();
  await says(ui.subject, /MiniLM/);
});

test("a link starts no download and changes no endpoint without a click that shows the host and the size", async (ui) => {
  const other = ui.hub.origin.replace("127.0.0.1", "localhost");
  await ui.page.goto(`${ui.site.url}#v=1&tab=pretrained&model=${TINY}&endpoint=${other}`);
  const offer = ui.button(`Download 18 MB from ${new URL(other).host}`);
  await offer.waitFor();
  assert.deepEqual(ui.hub.requests, []);
  await offer.click();
  await says(ui.subject, /2 layers × 2 heads/);
  assert.equal(await ui.box("Hub endpoint").inputValue(), ui.hub.origin);

  ui.hub.requests.length = 0;
  await ui.page.goto(`${ui.site.url}#v=1&tab=pretrained&model=someone/unlisted`);
  await ui.button(/^Ask 127.* for its size/).click();
  await ui.button(/^Download up to 2 GB/).waitFor();
  assert.ok(ui.hub.requests.every((request) => request.method === "HEAD"));
});

for (const trouble of [undefined, "no-ranges"]) {
  const body = async (ui) => {
    ui.hub.trouble = trouble;
    await load(ui, /^Whisper/);
    await says(ui.subject, /whisper-tiny, encoder attention: 4 layers × 6 heads × 1500 queries/);
    await says(ui.verdict, /^Rows are valid\. /);
    await eventually(() => assert.match(ui.page.url(), /whisper/));
    await ui.page.reload();
    await says(ui.subject, /whisper-tiny/);
    await says(ui.page.locator("aside"), /whisper-tiny is kept in this browser/);
  };
  test(`Whisper loads and is cached, from a host with ${trouble ?? "ranges"}`, body, { skip: !FULL });
}

test(
  "ViT opens on the sample picture",
  async (ui) => {
    await load(ui, /^ViT/);
    await says(ui.subject, /12 layers × 12 heads × 197 queries/);
    await says(ui.verdict, /^Rows are valid\. /);
  },
  { skip: !FULL },
);
