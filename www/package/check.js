// `npx attnscope check FILE…`: prints what the engine finds, and sets the exit status.
import { readFileSync, readdirSync, statSync } from "node:fs";
import { dirname, join, relative, resolve, sep } from "node:path";
import { parseArgs } from "node:util";
import { plainOptions } from "./arguments.js";
import { start } from "./site/engine.js";

const FAULT_FOUND = 1;
const COULD_NOT_CHECK = 2;

const USAGE = `Usage: attnscope check [OPTIONS] FILE...
Judges saved attention, or explains weights, input and attention. A folder stands for the files in it.

  --json                 print the result as JSON
  --allow-warnings       let only errors set the exit status
  --causal, --no-causal  whether later tokens should be hidden
  --axes LETTERS         the axes of saved attention, such as LBHQK
  --heads NUMBER         the number of heads that go with the weights

The exit status is 0 if no fault is found, 1 if one is, and 2 if the files cannot be checked.`;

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
 * Each file's bytes, by its path below the folder that holds them all.
 * @param {string[]} paths
 */
function readAll(paths) {
  const files = paths.flatMap(filesAt);
  let root = dirname(files[0] ?? ".");
  while (root !== dirname(root) && !files.every((file) => file.startsWith(root + sep))) root = dirname(root);
  return Object.fromEntries(files.map((file) => [relative(root, file).replaceAll(sep, "/"), readFileSync(file)]));
}

/** @param {string[]} args */
async function run(args) {
  const flag = /** @type {const} */ ({ type: "boolean" });
  const text = /** @type {const} */ ({ type: "string" });
  const options = { json: flag, "allow-warnings": flag, causal: flag, "no-causal": flag, axes: text, heads: text, help: { ...flag, short: "h" } };
  const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
  if (values.help) {
    console.log(USAGE);
    return 0;
  }
  if (positionals.length === 0) throw new Error(`Name the files to check.\n${USAGE}`);
  if (values.heads !== undefined && !/^\d+$/.test(values.heads)) throw new Error(`--heads must be a number, not "${values.heads}".`);

  const files = readAll(positionals);
  const causal = values["no-causal"] ? false : values.causal;
  const heads = values.heads === undefined ? undefined : Number(values.heads);
  const { engine } = await start();
  const checked = await engine.checkFiles(files, plainOptions({ causal, axes: values.axes, heads }));
  console.log(values.json ? checked.json : checked.text.trimEnd());
  const passes = checked.level === "ok" || (checked.level === "warning" && values["allow-warnings"]);
  return passes ? 0 : FAULT_FOUND;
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
