// Starts the page. Its frame in index.html shows meanwhile.
import { compile, hasSimd } from "./engine.js";
import start from "./page.js";

/** How long the download may go without a byte. */
const STALL_SECONDS = 60;

const bar = /** @type {HTMLProgressElement} */ (document.getElementById("loading"));
try {
  const module = await compile(new URL("./page_bg.wasm", import.meta.url), STALL_SECONDS, (bytes) => (bar.value += bytes));
  await start({ module_or_path: module });
} catch (error) {
  const { message } = /** @type {Error} */ (error);
  const advice = hasSimd() ? "Reload the page to try again." : "It needs WebAssembly with SIMD: Chrome 111, Firefox 121, Safari 16.4 or later.";
  bar.remove();
  document.querySelector("#starting h2")?.replaceChildren("attnscope could not start");
  document.querySelector("#starting p")?.replaceChildren(`${advice} (${message})`);
}
