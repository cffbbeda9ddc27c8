// `npx attnscope check FILE…`: prints what the engine finds, and sets the exit status.
import { readFileSync, readdirSync, statSync } from "node:fs";
import { dirname, join, relative, resolve, sep } from "node:path";
import { learn } from "./language.js";
import { withMemory } from "./memory.js";
import { start } from "./site/engine.js";

const COULD_NOT_CHECK = 2;

/**
 * @param {string} path
 * @returns {string[]}
 */
function filesAt(path) {
  if (!statSync(path).isDirectory()) return [resolve(path)];
  const shown = readdirSync(path).filter((name) => !name.startsWith("."));
  return shown.sort().flatMap((name) => filesAt(join(path, name)));
}

/**
 * The folder that holds all these files.
 * @param {string[]} files
 */
function rootOf(files) {
  let root = dirname(files[0] ?? ".");
  while (root !== dirname(root) && !files.every((file) => file.startsWith(root + sep))) root = dirname(root);
  return root;
}

/** @param {string[]} args */
async function run(args) {
  const started = await start();
  const { engine } = started;
  await learn(engine, engine.checkLanguage(args));
  const files = engine.checkPaths(args).flatMap(filesAt);
  const root = rootOf(files);
  const names = files.map((file) => relative(root, file).replaceAll(sep, "/"));
  engine.checkSizes(names, Float64Array.from(files, (file) => statSync(file).size));
  const contents = Object.fromEntries(files.map((file, index) => [names[index], readFileSync(file)]));
  const [text, status] = await withMemory(started, () => engine.checkFiles(args, contents));
  console.log(text);
  return status;
}

/**
 * Returns the exit status.
 * @param {string[]} args What follows "check".
 */
export async function check(args) {
  try {
    return await run(args);
  } catch (error) {
    console.error(`attnscope: ${/** @type {Error} */ (error).message}`);
    return COULD_NOT_CHECK;
  }
}
