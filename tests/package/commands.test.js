// `attnscope check`, from the npm package and from the Python package. Both print what one function of the crate returns.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { fixture } from "../browser/support/servers.js";

const inCheckout = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const COMMANDS = {
  npm: [process.execPath, inCheckout("pkg/cli.js")],
  Python: [process.env.ATTNSCOPE_PYTHON ?? "python3", "-m", "attnscope"],
};

for (const [name, [program, ...start]] of Object.entries(COMMANDS)) {
  const settings = { cwd: fixture("."), encoding: "utf8", env: { ...process.env, PYTHONPATH: inCheckout("python") } };
  const check = (...args) => spawnSync(program, [...start, "check", ...args], settings);
  const json = (...args) => JSON.parse(check("--json", ...args).stdout);

  test(`${name}: check judges saved attention, and its status says how`, () => {
    const healthy = check("attention/healthy.npy");
    assert.equal(healthy.status, 0);
    assert.match(healthy.stdout, /^ok: No fault found\nRows are valid[^]*Not checked:/);

    const capture = check("captures/version_1.safetensors", "--allow-warnings");
    assert.equal(capture.status, 1);
    assert.match(capture.stdout, /error\[merge-no-transpose\].*\n {2}in blocks\.1\.attention\n {2}at planted\.py:\d+/);

    assert.equal(check("attention/scale_multiplied.npy").status, 1);
    assert.equal(check("attention/scale_multiplied.npy", "--allow-warnings").status, 0);
    assert.equal(json("attention/healthy.npy", "--causal").findings[0].rule, "future-leak");
    assert.equal(json("attention/ok_causal.npy", "--no-causal").checked.includes("future-leak"), false);
  });

  test(`${name}: check explains weights, input and attention`, () => {
    const files = ["tutorial/no-scale-in-layer-1.pt", "tutorial/weights_3.pt", "tutorial/input.pt"];
    const { agrees, bug, layer, level } = json(...files);
    assert.deepEqual({ agrees, bug, layer, level }, { agrees: false, bug: "no-scale", layer: 1, level: "error" });

    const folder = check("layouts/nanogpt");
    assert.equal(folder.status, 0, folder.stdout + folder.stderr);
  });

  test(`${name}: what cannot be checked has status 2 and a reason`, () => {
    const cases = [
      [["attention/cut_short.npy"], /cut_short\.npy/],
      [["missing.npy"], /missing\.npy/],
      [["tutorial/weights_3.pt"], /No file holds attention/],
      [["tutorial/weights_3.pt", "tutorial/no-scale-in-layer-1.pt"], /No file holds token ids or vectors/],
      [["attention/healthy.npy", "--heads", "4"], /heads parts one list/],
      [["attention/healthy.npy", "--heads", "many"], /many/],
      [[], /FILE/],
    ];
    for (const [args, reason] of cases) {
      const { status, stdout, stderr } = check(...args);
      assert.deepEqual({ status, stdout }, { status: 2, stdout: "" }, args.join(" "));
      assert.match(stderr, reason);
    }
  });
}
