// A model near the limit on weights. Making its file takes 2.5 GB of disk and 8 GB of memory.
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { megabytes, milliseconds, printTable } from "../support/measure.js";
import { idsFor } from "../support/models.js";
import { python, setting } from "../support/python.js";
import { open } from "../support/remote.js";

export const title = "A Llama of 1.2 billion bf16 parameters, on 128 tokens and two threads";

const FOLDER = "bench/llama";
const TOLERANCE = 1e-4;

/** @param {import("../support/remote.js").Stage} stage */
export async function run(stage) {
  const ids = idsFor(128);
  const folder = join(setting("ATTNSCOPE_MODELS"), FOLDER);
  if (!existsSync(join(folder, "reference.json"))) await python("save_llama.py", folder, JSON.stringify(ids));
  const reference = JSON.parse(await readFile(join(folder, "reference.json"), "utf8"));

  const engine = await open(stage, "attnscope");
  const load = await engine.call("loadFromHub", FOLDER, 2);
  const rows = /** @type {number[]} */ (await engine.call("sample", ids));
  const gap = rows.reduce((most, weight, at) => Math.max(most, Math.abs(weight - reference.rows[at])), 0);
  if (rows.length !== reference.rows.length || !(gap <= TOLERANCE)) throw new Error(`The attention is ${gap} from PyTorch's.`);
  const time = await engine.call("run", ids, 1);
  const peak = await engine.call("peakMemory");
  await engine.close();
  const row = [reference.parameters.toLocaleString("en"), milliseconds([load]), milliseconds([time]), megabytes(peak), gap.toExponential(0)];
  printTable(["Parameters", "Load", "Run", "Memory", "Largest gap to PyTorch"], [row]);
}
