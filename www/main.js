import start from "./page.js";

try {
  await start();
} catch (error) {
  document.getElementById("starting")?.replaceChildren(
    `attnscope could not start. It needs WebAssembly with SIMD: Chrome 111, Firefox 121, Safari 16.4 or later. (${error})`,
  );
}
