import { writeFileSync } from "node:fs";
import { Encoder } from "./my_encoder.js"; // yours

const encoder = new Encoder(); // yours: its layers hold nested arrays, such as Wq and bq
const tokens = ["the", "cat", "sat", "on", "the", "mat", "all", "day"]; // yours
const input = tokens.map(() => Array.from({ length: 16 }, () => 2 * Math.random() - 1)); // yours
const { output, attention } = encoder.forward(input); // attention[layer][head][query][key]

// Drop both files. Or pass the same values to the npm package, with no files:
// const { headline } = await explain({ weights: encoder.layers, input, attention, output, tokens });
writeFileSync("weights.json", JSON.stringify({ layers: encoder.layers }));
writeFileSync("run.json", JSON.stringify({ input, attention, output, tokens }));
