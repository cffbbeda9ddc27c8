// A worker that lends its thread to the threaded engine. tools/engine.sh puts it beside that engine.
import { help, initSync } from "./attnscope.js";

addEventListener("message", ({ data }) => {
  initSync(data);
  postMessage("ready");
  help();
}, { once: true });
