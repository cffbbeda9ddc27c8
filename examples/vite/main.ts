// Runs a sentence through MiniLM, and shows the verdict and one head.
import init, { Model, type Report } from "attnscope";

await init();
const model = await Model.fromHub("sentence-transformers/all-MiniLM-L6-v2", { endpoint: import.meta.env.VITE_HF_ENDPOINT });
const trace = await model.run({ text: "The animal didn't cross the street because it was too tired." });
const report: Report = await trace.report();

document.querySelector("p")?.replaceChildren(report.verdict);
document.body.insertAdjacentHTML("beforeend", await trace.svg(0, 2));
