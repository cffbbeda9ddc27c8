// Runs the named cases in bench/cases/, or all of them, and prints their tables as Markdown.
import { readdir } from "node:fs/promises";
import { cpus } from "node:os";
import { launchChromium } from "../tools/browsers.js";
import { serve } from "./support/server.js";

const folder = new URL("cases/", import.meta.url);
const known = (await readdir(folder)).filter((file) => file.endsWith(".js")).map((file) => file.slice(0, -3));
const names = process.argv.length > 2 ? process.argv.slice(2) : known.sort();
const unknown = names.find((name) => !known.includes(name));
if (unknown) {
  console.error(`There is no case "${unknown}". There are: ${known.join(", ")}.`);
  process.exit(2);
}

const { origin, close } = await serve();
const browser = await launchChromium();
try {
  console.log(`Chromium ${browser.version()} on ${cpus().length} cores of ${cpus()[0].model}`);
  for (const name of names) {
    const { title, run } = await import(new URL(`${name}.js`, folder).href);
    console.log(`\n## ${title}`);
    await run({ browser, origin });
  }
} finally {
  await browser.close();
  close();
}
