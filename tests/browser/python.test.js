// The Python package's show(): in a browser from its own server, and inside a real JupyterLab.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { after, before, test } from "node:test";
import { fileURLToPath } from "node:url";
import { launchChromium } from "../../tools/browsers.js";
import { parts, says } from "./support/page.js";
import { fixture } from "./support/servers.js";

const PYTHON = process.env.ATTNSCOPE_PYTHON ?? "python3";
const PACKAGE = fileURLToPath(new URL("../../python", import.meta.url));
const CAPTURE = fixture("captures/version_1.safetensors");

let browser, folder;
before(async () => {
  browser = await launchChromium();
  folder = mkdtempSync(join(tmpdir(), "attnscope-python-"));
});
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true, force: true });
});

/** Runs Python until it prints an address, lets `check` use that, and then stops it as Ctrl-C would. */
async function serving(args, pattern, check) {
  const env = {
    ...process.env,
    PYTHONPATH: [PACKAGE, join(PACKAGE, "tests"), join(PACKAGE, "../tests/reference")].join(delimiter),
    PATH: dirname(PYTHON) + delimiter + process.env.PATH,
    // A command that opens nothing.
    BROWSER: "true",
    JUPYTER_CONFIG_DIR: join(folder, "config"),
    JUPYTER_DATA_DIR: join(folder, "data"),
    IPYTHONDIR: join(folder, "ipython"),
  };
  const python = spawn(PYTHON, args, { cwd: folder, env });
  const closed = once(python, "close");
  let output = "";
  const address = await new Promise((resolve, reject) => {
    for (const stream of [python.stdout, python.stderr]) {
      stream.on("data", (text) => pattern.test((output += text)) && resolve(output.match(pattern)[0]));
    }
    closed.then(() => reject(new Error(output)));
  });
  const page = await browser.newPage({ viewport: { width: 1500, height: 1300 } });
  try {
    await check(page, address);
  } finally {
    await page.close();
    python.kill("SIGINT");
    await closed;
  }
  return python.exitCode;
}

async function showsCapture(ui) {
  await says(ui.headline, /Heads joined without a transpose/);
  await says(ui.findings, /Where: blocks\.1\.attention · .*planted\.py:\d+\s+return self\.out/);
  await says(ui.readout, /→/);
  assert.deepEqual(await ui.alert.allInnerTexts(), []);
}

const OWN_ADDRESS = /http:\/\/127\.0\.0\.1:\d+\/[\w-]+\//;

test("attnscope show opens a capture with its findings, and keeps nothing in the browser", async () => {
  const status = await serving(["-m", "attnscope", "show", CAPTURE], OWN_ADDRESS, async (page, address) => {
    await page.goto(address);
    await showsCapture(parts(page));
    await page.reload();
    await showsCapture(parts(page));
    assert.deepEqual((await page.context().storageState()).origins, []);
    assert.equal((await fetch(new URL("/files/0", address))).status, 404);
  });
  assert.equal(status, 0);
});

test("show() in a script opens an encoder-decoder", async () => {
  const script = `import attnscope, numpy
flat = lambda queries, keys: [numpy.full((1, 2, queries, keys), 1 / keys)]
attnscope.load({"encoder_attentions": flat(5, 5), "cross_attentions": flat(3, 5)}, tokens=list("vwxyz")).show()`;
  await serving(["-c", script], OWN_ADDRESS, async (page, address) => {
    await page.goto(address);
    await says(parts(page).subject, /capture\.safetensors/);
    await says(parts(page).readout, /[v-z]/);
  });
});

test("a comparison shows both sets of maps and their difference", async () => {
  const script = `import test_compare
test_compare.pair("bert", "scale").show()`;
  await serving(["-c", script], OWN_ADDRESS, async (page, address) => {
    await page.goto(address);
    await says(parts(page).subject, /mine\.safetensors.*compared with/);
    await says(parts(page).findings, /Layer 1, attention: the scores have the scale/);
    await says(page.locator("main"), /Difference/);
  });
});

test("show() in JupyterLab draws the page with no request of its own, and two widgets keep apart", async () => {
  const sources = [
    `import attnscope, planted, planting
model = planted.Encoder(planted.Design(layers=2)).plant("merge-no-transpose", 1)
report = attnscope.check(model, planting.batch())
report.show(height=700)`,
    "report",
    'attnscope.check(model.plant(""), planting.batch()).show(height=300)',
  ];
  const cells = sources.map((source, index) => ({ id: `cell${index}`, cell_type: "code", source, metadata: {}, outputs: [], execution_count: null }));
  const metadata = { kernelspec: { name: "python3", display_name: "Python 3" } };
  writeFileSync(join(folder, "test.ipynb"), JSON.stringify({ nbformat: 4, nbformat_minor: 5, metadata, cells }));

  const offline = ["--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate", "--LabApp.extension_manager=readonly"];
  const args = ["-m", "jupyterlab", "-y", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser", ...offline];
  await serving(args, /http:\/\/127\.0\.0\.1:[1-9]\d*\/lab\?token=\w+/, async (page, address) => {
    const requests = [];
    page.on("response", (response) => response.frame() !== page.mainFrame() && requests.push(response.url()));
    await page.goto(address.replace("/lab", "/lab/tree/test.ipynb"));
    await page.waitForFunction(() => globalThis.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === "idle", null, { timeout: 120_000 });
    await page.evaluate(() => void globalThis.jupyterapp.commands.execute("notebook:run-all-cells"));

    const frames = page.locator("iframe[title=attnscope]");
    await says(page.locator(".jp-RenderedHTMLCommon"), /Heads joined without a transpose[^]*planted\.py/, 120_000);
    await says(parts(frames.nth(1).contentFrame()).headline, /No fault found/);
    await frames.first().scrollIntoViewIfNeeded();
    const ui = parts(frames.first().contentFrame());
    await showsCapture(ui);
    await ui.thumbnails.nth(6).click();
    await says(ui.title, /Layer 1, head 2/);
    assert.ok(await ui.page.locator("header img").evaluate((icon) => icon.naturalWidth > 0));
    assert.deepEqual(requests.filter((url) => !url.startsWith("blob:")), []);
  });
});
