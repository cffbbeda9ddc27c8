// Finds the browsers that the tests and the benchmark drive.
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

/**
 * The first of `names` that is on PATH.
 * @param {string[]} names
 */
export function which(...names) {
  const folders = process.env.PATH?.split(delimiter) ?? [];
  return names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
}

/** Without a GPU, emulating one is slower than drawing plainly. */
export const launchChromium = () =>
  chromium.launch({ executablePath: process.env.CHROME ?? which("chromium", "google-chrome"), args: ["--disable-gpu"] });
