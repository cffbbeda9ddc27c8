// Gives the engine a language's catalogue, the first time that a call asks for it.
import { failure } from "./arguments.js";
import { fetchCatalogue } from "./site/engine.js";

/** @import { Started } from "./site/engine.js" */

const known = new Set(["en"]);

/**
 * Resolves to the language's code, once the engine knows it.
 * @param {Started["engine"]} engine
 * @param {unknown} code
 */
export async function learn(engine, code = "en") {
  if (typeof code !== "string" || !/^[a-z]+$/.test(code)) throw failure("invalid-config", 'language must be a code such as "zh" or "en".');
  if (!known.has(code)) engine.addLanguage(code, await fetchCatalogue(code));
  known.add(code);
  return code;
}
