// Seeded random walks through the page. No step waits for the engine, so answers overtake each other as they may.
// `WALK=17 node --test tests/browser/walks.test.js` repeats one walk.
import assert from "node:assert/strict";
import { eventually, pageTests, parts, says } from "./support/page.js";
import { FULL, fixture } from "./support/servers.js";

const test = pageTests();
const WALKS = FULL ? 24 : 10;
const STEPS = 16;
const DROPS = [
  ["attention/nan_row.npy"],
  ["attention/cut_short.npy"],
  ["reports/nan_in_cross.pt"],
  ["reports/swin_stages.pt"],
  ["encoders/post_relu.safetensors", "views/vectors.npy", "views/no-scale.npy"],
  ["families/bert/config.json", "families/bert/model.safetensors"],
];

/**
 * Uses one of the controls that are on screen. It runs in the page, so that the control cannot go before it is used.
 * @param {number[]} choices Three numbers from 0 to 1.
 */
function useControl([kind, which, how]) {
  const pick = (list, share) => list[Math.floor(share * list.length)];
  // These take long, leave the page or its language, or would be most of the choices.
  const skipped = /^(English|Tour|Share|Export|Load|Try MiniLM|Train$|Start|Resume|100 more|Discard|Clear them|Experiment|Run the experiment|Preset|Hub |Sound|Reformer|How to save)/;
  const name = (control) => (control.labels?.[0] ?? control).textContent;
  const selector = pick(["[role=tab]", "[role=tab]", "select", "select", "button:not(.thumbnail, [role=tab])", "input:not([type=file], [type=range]), textarea", ".thumbnail"], kind);
  const usable = (control) => control.checkVisibility() && !control.disabled && !skipped.test(name(control)) && !control.matches(".model:not([title*=all-MiniLM-L6-v2])");
  const control = pick([...document.querySelectorAll(selector)].filter(usable), which);
  if (!control) return "nothing";
  control.focus();
  if (control.matches("select")) {
    pick([...control.options].filter((option) => !skipped.test(option.text)), how).selected = true;
    control.dispatchEvent(new Event("change", { bubbles: true }));
  } else if (control.matches("textarea, [type=text], [type=number]")) {
    control.value = pick(control.type === "number" ? ["1", "2", "4", "8"] : ["1 2 3", "3 1 4 1 5", "a b a b", ""], how);
    control.dispatchEvent(new Event("input", { bubbles: true }));
  } else {
    control.click();
  }
  return `${name(control)} ${control.value}`;
}

function unfoldControls() {
  for (const summary of document.querySelectorAll("details:not([open]) > summary")) {
    if (/^(Masks|Break it|Sort|Summaries)/.test(summary.textContent)) summary.click();
  }
}

/** Numbers from 0 to 1, by Park and Miller's generator. */
function generator(seed) {
  let state = 7919 * (seed + 1);
  return () => (state = (state * 48_271) % 2_147_483_647) / 2_147_483_647;
}

const sight = async (ui) => (await Promise.all([ui.subject, ui.headline, ui.verdict, ui.title].map((part) => part.allInnerTexts()))).join("\n");

/** Waits until nothing is under way, and the page has said the same for a moment. */
const atRest = (ui) =>
  eventually(async () => {
    const before = await sight(ui);
    await ui.page.waitForTimeout(500);
    assert.equal(await ui.page.locator("progress").count(), 0);
    assert.ok(!(await ui.page.locator(".old").count()) || (await ui.page.locator(".question, [role=alert]").count()), "an old picture has no problem to explain it");
    assert.equal(await sight(ui), before);
    return before;
  });

async function walk(ui, seed, steps) {
  const random = generator(seed);
  for (let step = 0; step < STEPS; step++) {
    await ui.page.evaluate(unfoldControls);
    if (random() < 0.1) {
      const files = DROPS[Math.floor(random() * DROPS.length)];
      steps.push(`drop ${files}`);
      await ui.drop(...files.map(fixture));
    } else {
      steps.push(await ui.page.evaluate(useControl, [random(), random(), random()]));
    }
  }
  const seen = await atRest(ui);
  if (await ui.page.locator(".old, .empty").count()) return;

  await ui.button("Export").click();
  const report = `${(await ui.download(ui.button("Markdown report"))).bytes}`.replaceAll("\\", "");
  assert.ok(report.includes(await ui.verdict.innerText()), report);

  await ui.button("Share").click();
  const link = await ui.box("Link").inputValue();
  const travels = !/cannot (travel|train)/.test(await ui.page.locator(".popup .card").innerText()) && !link.includes("model=");
  await ui.page.reload();
  await eventually(async () => assert.equal(await sight(ui), seen));
  if (travels) {
    const stranger = await ui.browser.newContext({ serviceWorkers: "block" });
    const other = parts(await stranger.newPage());
    await other.page.goto(link);
    await says(other.verdict, /\. /);
    await eventually(async () => assert.equal(await sight(other), seen)).finally(() => stranger.close());
  }
}

for (const seed of process.env.WALK ? [Number(process.env.WALK)] : Array(WALKS).keys()) {
  const body = async (ui) => {
    const steps = [];
    await walk(ui, seed, steps).catch((error) => assert.fail(`After ${steps.join("; ")}:\n${error.message}`));
  };
  test(`after walk ${seed}, the report, a reload and the link all agree with the page`, body, { link: "#v=1&dModel=16&heads=2&layers=2" });
}
