// What ./dev tells the benchmark, and the scripts in bench/python/.
import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

/** @param {"ATTNSCOPE_MODELS" | "ATTNSCOPE_PYTHON"} name */
export function setting(name) {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set. ./dev bench sets it.`);
  return value;
}

/**
 * Runs a script, and returns what it prints.
 * @param {string} script
 * @param {string[]} args
 */
export async function python(script, ...args) {
  const path = fileURLToPath(new URL(`../python/${script}`, import.meta.url));
  return (await promisify(execFile)(setting("ATTNSCOPE_PYTHON"), [path, ...args])).stdout;
}
