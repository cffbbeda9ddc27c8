import { megabytes, milliseconds, printTable, ratio, turnAbout } from "../support/measure.js";
import { python } from "../support/python.js";
import { withEngine } from "../support/remote.js";

/** @import { Remote, Stage } from "../support/remote.js" */

export const title = "Training";

const ROUNDS = 9;
const STEPS = 50;

/** @param {{ milliseconds: number, accuracy: number }} run */
function timeOfSuccess({ milliseconds, accuracy }) {
  if (accuracy < 0.95) throw new Error(`The run reached an accuracy of only ${accuracy}.`);
  return milliseconds;
}

/** @param {Remote} engine */
async function againstPyTorch(engine) {
  const [theirs, ours] = await turnAbout(ROUNDS, [
    async () => timeOfSuccess(JSON.parse(await python("train.py"))),
    async () => timeOfSuccess(await engine.call("runTraining", { task: "reverse", steps: 300 })),
  ]);
  printTable(["One thread", "PyTorch", "attnscope", "Speed-up"], [["300 steps of `reverse`", milliseconds(theirs), milliseconds(ours), ratio(theirs, ours)]]);
}

/** @param {Remote[]} engines */
async function defaultModel(engines) {
  const options = { steps: STEPS, model: { dModel: 64, heads: 8, layers: 3, dFf: 256 } };
  const turns = engines.map((engine) => async () => (await engine.call("runTraining", options)).milliseconds / STEPS);
  const times = await turnAbout(ROUNDS, turns);
  printTable(["The default model", "One thread", "Two threads", "Speed-up"], [["A step, with its share of evaluation", ...times.map(milliseconds), ratio(times[0], times[1])]]);
}

/** @param {Remote} engine */
async function checkpointing(engine) {
  const { kept, plain } = (await engine.call("runTraining", { steps: 1, checkpointing: true, model: { layers: 12 } })).memory;
  const share = `${((100 * kept) / plain).toFixed(0)}%`;
  printTable(["Activations", "All kept", "Checkpointing", "Share"], [["12 layers", megabytes(plain), megabytes(kept), share]]);
}

/** @param {Stage} stage */
export const run = (stage) =>
  withEngine(stage, async (engine) => {
    await againstPyTorch(engine);
    await withEngine(stage, (threaded) => defaultModel([engine, threaded]), 2);
    await checkpointing(engine);
  });
