// The page in Chinese.
import assert from "node:assert/strict";
import { eventually, pageTests, says } from "./support/page.js";
import { fixture } from "./support/servers.js";

const test = pageTests();
const CHINESE = { locale: "zh-CN" };

const languageOf = (ui) => ui.page.locator("html").getAttribute("lang");
const catalogues = (ui) => ui.site.requests.filter((path) => path.endsWith(".po"));

/** Runs of English words in what the page says, outside code, mathematics and the input's own tokens. */
const englishIn = (ui) =>
  ui.page.evaluate(() => {
    const texts = [...document.querySelectorAll("[aria-label], [placeholder], [title]")].flatMap((one) => [one.ariaLabel, one.placeholder, one.title]);
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) if (!walker.currentNode.parentElement.closest("code, pre, bdi, textarea, .math, .running")) texts.push(walker.currentNode.data);
    return texts.filter((text) => /\b[A-Za-z]{2,} [a-z]{2,} [a-z]{2,}\b/.test(text ?? ""));
  });

test("a browser that prefers English fetches no catalogue", async (ui) => {
  assert.deepEqual([await languageOf(ui), catalogues(ui)], ["en", []]);
});

test(
  "a browser that prefers Chinese gets every view and panel in it",
  async (ui) => {
    assert.deepEqual([await languageOf(ui), catalogues(ui).length], ["zh", 1]);
    assert.match(await ui.page.title(), /注意力/);
    await says(ui.page.locator(".verdict"), /稀疏/);
    await ui.page.locator(".stages button").last().click();
    await says(ui.headline, /^错误/);
    for (const tabs of [".detail", ".panels", "header"]) {
      for (const tab of await ui.page.locator(`${tabs} .tabs`).first().getByRole("tab").all()) {
        await tab.click();
        await ui.page.locator(".old").waitFor({ state: "detached" });
        await ui.page.evaluate(() => document.querySelectorAll("details").forEach((one) => (one.open = true)));
        await eventually(async () => assert.deepEqual(await englishIn(ui), []), 5000);
      }
    }
    await ui.drop({ name: "attention.npy", bytes: Buffer.alloc(0) });
    await says(ui.alert, /attention\.npy：.*空/);
  },
  CHINESE,
);

test("the switch keeps the files, rewords their findings and exports, and is remembered", async (ui) => {
  await ui.drop(fixture("attention/softmax_over_queries.npy"));
  await says(ui.headline, /Softmax over the queries/);
  await ui.choose("Language", "中文");
  await says(ui.headline, /^错误：.*[Ss]oftmax/);
  await ui.button("导出").click();
  const report = (await ui.download(ui.button(/^Markdown/))).bytes.toString();
  assert.ok(report.startsWith("# 注意力") && report.includes("`softmax-over-queries`"), report);
  assert.match((await ui.download(ui.button("SVG"))).bytes.toString(), /查询/);

  await ui.page.reload();
  await says(ui.headline, /^错误/);
  await ui.choose("语言", "English");
  await says(ui.headline, /Softmax over the queries/);
  // The old views have stopped listening, so a file is taken once.
  await ui.drop(fixture("attention/zero_row.npy"));
  await says(ui.subject, /zero_row/);
  assert.equal(await languageOf(ui), "en");
});

test("the switch rewords a finding of training, which stays so after a reload", async (ui) => {
  await ui.page.locator(".panels").getByRole("tab", { name: "Training" }).click();
  await ui.choose(/^Experiment/, "Exploding gradients");
  await ui.button("Run the experiment").click();
  await says(ui.verdict, /At step \d+ the loss/);
  await ui.choose("Language", "中文");
  await eventually(async () => assert.deepEqual(await englishIn(ui), []));
  await eventually(async () => assert.match(await ui.page.evaluate(() => JSON.stringify([localStorage, sessionStorage])), /损失/));
  await ui.page.reload();
  await says(ui.page.locator(".verdict"), /损失/);
});

test(
  "the address wins over the browser, also in an embed, until the switch is used",
  async (ui) => {
    assert.equal(await languageOf(ui), "en");
    await ui.choose("Language", "中文");
    await eventually(async () => assert.equal(await languageOf(ui), "zh"));
    assert.doesNotMatch(ui.page.url(), /lang=/);
    await ui.page.goto(`${ui.site.url}?embed=heatmap&lang=en`);
    await ui.page.getByRole("link", { name: "Open in attnscope" }).waitFor();
  },
  { ...CHINESE, link: "?lang=en" },
);

test("without its catalogue the page stays in English, and says why", async (ui) => {
  await ui.page.route(/\.po$/, (route) => route.abort());
  await ui.page.goto(`${ui.site.url}?lang=zh`);
  await says(ui.alert, /translation could not be fetched/);
  await says(ui.verdict, /^Rows are valid/);
});
