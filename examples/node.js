// Runs a sentence through MiniLM, and prints what "it" attends to most in one head.
import init, { Model } from "attnscope";

await init();
const model = await Model.fromHub("sentence-transformers/all-MiniLM-L6-v2", { endpoint: process.env.HF_ENDPOINT });
const trace = await model.run({ text: "The animal didn't cross the street because it was too tired." });
console.log((await trace.report()).verdict);

const query = trace.tokens.indexOf("it");
const row = (await trace.attention(0, 2)).subarray(query * trace.keys, (query + 1) * trace.keys);
console.log(`it → ${trace.tokens[row.indexOf(Math.max(...row))]}`);
