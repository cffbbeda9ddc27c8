// Findings in Chinese, which leave every other call in English.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Model, explain, train } from "../../pkg/api.js";
import { ROOT, fixture } from "../browser/support/servers.js";
import { rejectsWith } from "./support.js";

const HAN = /\p{Script=Han}/u;
const inChinese = ({ title, message, advice }) => [title, message, advice].every((text) => HAN.test(text));

test("a report and a comparison take a language, also while another is under way", async () => {
  const model = await Model.random();
  const input = { text: "a b c d", padTo: 7 };
  const [right, wrong] = [await model.run(input), await model.run(input, { bug: "mask-inverted" })];
  const [chinese, english] = await Promise.all([right.compare(wrong, { language: "zh" }), right.compare(wrong)]);
  assert.ok(inChinese(chinese.findings[0]) && chinese.bug === english.bug);
  assert.doesNotMatch(JSON.stringify([english, await wrong.report()]), HAN);
  const [finding] = (await wrong.report({ language: "zh-CN" })).findings;
  assert.ok(inChinese(finding) && finding.cause === "mask-inverted");
  for (const language of ["tlh", "../zh", 5]) await rejectsWith("invalid-config", () => wrong.report({ language }), /language/);
});

test("so do explain, train and the command", async () => {
  const folder = fixture("layouts/gamma_beta");
  const files = Object.fromEntries(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name))]));
  assert.match((await explain(files, { language: "zh" })).verdict, HAN);
  assert.ok(inChinese((await train({ task: "reverse", steps: 2, language: "zh" })).findings[0]));
  const command = [join(ROOT, "pkg/cli.js"), "check", "--language", "zh", fixture("attention/zero_row.npy")];
  assert.match(spawnSync("node", command, { encoding: "utf8" }).stdout, HAN);
});
