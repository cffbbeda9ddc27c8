// Gives the engine a language's catalogue, the first time that a call asks for it.
import { failure } from "./arguments.js";
import { fetchCatalogue } from "./site/engine.js";

/** @import { Started } from "./site/engine.js" */

const known = new Set(["en"]);

/**
 * Resolves to the language's code, once the engine knows it.
 * @param {Started["engine"]} engine
 * @param {unknown} tag A region, as in "zh-CN", makes no difference.
 */
export async function learn(engine, tag = "en") {
  const code = typeof tag === "string" && /^([a-z]+)([-_][\w-]+)?$/.exec(tag)?.[1];
  if (!code) throw failure("invalid-config", 'language must be a code such as "zh" or "en".');
  if (!known.has(code)) engine.addLanguage(code, await fetchCatalogue(code));
  known.add(code);
  return code;
}
