// The same values as f32, bf16 and f16.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { megabytes, milliseconds, printTable, ratio, turnAbout } from "../support/measure.js";
import { idsFor } from "../support/models.js";
import { python, setting } from "../support/python.js";
import { open } from "../support/remote.js";

export const title = "SmolLM2 in 32 and in 16 bits, on one thread";

const SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct";
const FOLDER = "bench/widths";
const WIDTHS = ["f32", "bf16", "f16"];
const LENGTHS = [16, 128];

/** @param {import("../support/remote.js").Stage} stage */
export async function run(stage) {
  const models = setting("ATTNSCOPE_MODELS");
  if (!existsSync(join(models, FOLDER, "f32"))) await python("save_widths.py", join(models, SOURCE), join(models, FOLDER));

  const engines = [];
  const rows = [];
  for (const width of WIDTHS) {
    const engine = await open(stage, "attnscope");
    await engine.call("loadFromHub", `${FOLDER}/${width}`, 1);
    engines.push(engine);
    rows.push([width, megabytes(await engine.call("peakMemory"))]);
  }
  for (const tokens of LENGTHS) {
    const ids = idsFor(tokens);
    const samples = await Promise.all(engines.map((engine) => engine.call("sample", ids)));
    if (!samples.every((sample) => isDeepStrictEqual(sample, samples[0]))) throw new Error("The width changed a result.");
    const turns = engines.map((engine) => () => engine.call("run", ids, 1));
    await turnAbout(2, turns);
    const times = await turnAbout(9, turns);
    rows.forEach((row, index) => row.push(milliseconds(times[index]), ratio(times[0], times[index])));
  }
  await Promise.all(engines.map((engine) => engine.close()));
  printTable(["Weights", "Memory", ...LENGTHS.flatMap((tokens) => [`${tokens} tokens`, "Speed-up"])], rows);
}
