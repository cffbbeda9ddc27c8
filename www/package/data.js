// Plain arrays and objects in the place of files. They become JSON, which the engine reads as it would a saved file.
import { checkedFiles, failure, fieldsOf } from "./arguments.js";

// docs/limits.md lists it.
const MOST_DEPTH = 32;

/**
 * Whether an entry is a file's content. A file's name has an extension, or its content is bytes.
 * @param {[string, unknown]} entry
 */
function isFile([name, value]) {
  if (typeof value === "string" || ArrayBuffer.isView(value)) return name.includes(".") || value instanceof Uint8Array;
  return value instanceof Blob || Object.prototype.toString.call(value).endsWith("ArrayBuffer]");
}

/**
 * Unlike JSON.stringify, it keeps NaN and Infinity, writes typed arrays as lists, and takes a class's fields.
 * @param {unknown} value
 * @param {string} name
 * @param {unknown[]} around The arrays and objects that it lies in.
 * @returns {string}
 */
function written(value, name, around) {
  if (typeof value === "number" || typeof value === "bigint") return String(value);
  if (typeof value !== "object" || value === null) return JSON.stringify(value) ?? "null";
  if (ArrayBuffer.isView(value)) return `[${/** @type {Float32Array} */ (value).join()}]`;
  if (around.length >= MOST_DEPTH) throw failure("too-large", `${name} is nested more than ${MOST_DEPTH} deep.`);
  const inside = [...around, value];
  if (Array.isArray(value)) return `[${Array.from(value, (entry) => written(entry, name, inside)).join()}]`;
  // A layer may know the model that it belongs to.
  const fields = Object.entries(fieldsOf(value, name, "bad-file")).filter(([, field]) => typeof field !== "function" && !inside.includes(field));
  return `{${fields.map(([key, field]) => `${JSON.stringify(key)}:${written(field, name, inside)}`).join()}}`;
}

/**
 * The files among some named values, and files of JSON for the rest. An array by itself is the attention.
 * @param {unknown} given
 */
export function asFiles(given) {
  const named = Array.isArray(given) ? { attention: given } : given;
  const entries = Object.entries(fieldsOf(named, 'The files, as in { "attention.npy": bytes },', "bad-file"));
  const isData = (/** @type {[string, unknown]} */ entry) => !isFile(entry) && !entry[0].includes(".");
  const hasData = entries.some((entry) => isData(entry) && typeof entry[1] === "object");
  if (!hasData) return checkedFiles(named);

  const files = Object.fromEntries(entries.filter((entry) => !isData(entry)));
  const { weights, ...run } = Object.fromEntries(entries.filter(isData));
  if (weights !== undefined) files["weights.json"] = written(Array.isArray(weights) ? { layers: weights } : weights, "weights", []);
  if (Object.keys(run).length > 0) files["data.json"] = written(run, "The data", []);
  return checkedFiles(files);
}
