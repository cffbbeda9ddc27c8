// Checks what callers pass, and copies it into plain data. The engine sees no getter, proxy or detached buffer,
// each of which could throw where no promise would catch it.

/** @typedef {"invalid-config" | "invalid-input" | "too-large" | "bad-file"} Code */
/** @typedef {Record<string, unknown>} Fields */
/** @typedef {{ data: Fields, bytes: number }} Plain Plain data, and about how much memory the engine needs to read it. */

// docs/limits.md lists these.
const MOST_VALUES = 2_000_000;
const MOST_CHARACTERS = 2 ** 20;
const MOST_DEPTH = 8;
const MOST_LIST_BYTES = 500_000_000;

const BYTES_PER_VALUE = 96;
const BYTES_PER_CHARACTER = 6;

/**
 * @param {Code} code
 * @param {string} message
 */
export const failure = (code, message) => Object.assign(new Error(message), { code });

/**
 * "Object", "Map", "Uint8Array" and so on, also for a value from another frame.
 * @param {unknown} value
 */
const kindOf = (value) => Object.prototype.toString.call(value).slice("[object ".length, -1);

/** @param {unknown} value */
const isAbsent = (value) => value === undefined || value === null;

/**
 * @param {unknown} value
 * @returns {value is ArrayLike<unknown>}
 */
const isList = (value) => Array.isArray(value) || (ArrayBuffer.isView(value) && kindOf(value) !== "DataView");

/**
 * An object's fields that are not undefined, with those that it inherits or computes.
 * @param {unknown} object
 * @param {string} name
 * @param {Code} code
 * @returns {Fields}
 */
export function fieldsOf(object, name, code) {
  /** @type {Fields} */
  const fields = Object.create(null);
  if (isAbsent(object)) return fields;
  const kind = kindOf(object);
  if (kind !== "Object" && kind !== "Module") {
    const hint = { Map: " Convert it with Object.fromEntries.", Promise: " Await it first." }[kind] ?? "";
    throw failure(code, `${name} must be an object with named fields, and its type is ${kind}.${hint}`);
  }
  for (let owner = object; owner !== null; owner = Object.getPrototypeOf(owner)) {
    for (const [key, { enumerable, get }] of Object.entries(Object.getOwnPropertyDescriptors(owner))) {
      const isField = enumerable || (get !== undefined && key !== "__proto__");
      const value = isField ? /** @type {Fields} */ (object)[key] : undefined;
      if (value !== undefined) fields[key] = value;
    }
  }
  return fields;
}

/**
 * @param {Fields} unread What is left when the known options have been taken out.
 * @param {string} known
 */
export function refuseUnknown(unread, known) {
  const [name] = Object.keys(unread);
  if (name !== undefined) throw failure("invalid-config", `unknown field \`${name}\`, expected \`${known}\``);
}

/**
 * A deep copy. Unlike JSON.stringify, it refuses what it cannot carry.
 * @param {Fields} fields
 * @param {Code} code
 * @returns {Plain}
 */
export function plain(fields, code) {
  let values = 0;
  let characters = 0;

  /** @type {(value: unknown, name: string, depth: number) => unknown} */
  const copy = (value, name, depth) => {
    if (isAbsent(value)) return null;
    if (typeof value === "boolean") return value;
    if (typeof value === "number" || typeof value === "bigint") return copyNumber(value, name, code);
    if (typeof value === "string") {
      if (value.length > MOST_CHARACTERS) throw failure("too-large", `${name} is over the limit of 1,048,576 bytes.`);
      characters += value.length;
      return value;
    }
    if (typeof value !== "object") throw failure(code, `${name} must be plain data, and its type is ${typeof value}.`);
    if (depth > MOST_DEPTH) throw failure("too-large", `${name} is nested more than ${MOST_DEPTH} deep.`);
    if (!isList(value)) return copyFields(fieldsOf(value, name, code), depth + 1);
    count(value.length, name);
    return Array.from(value, (entry) => copy(entry, name, depth + 1));
  };

  /** @type {(fields: Fields, depth: number) => Fields} */
  const copyFields = (fields, depth) => {
    const entries = Object.entries(fields);
    count(entries.length, "The argument");
    return Object.fromEntries(entries.map(([name, value]) => [name, copy(value, name, depth)]));
  };

  /** @type {(more: number, name: string) => void} */
  const count = (more, name) => {
    values += more;
    if (values > MOST_VALUES) throw failure("too-large", `${name} holds more than 2,000,000 values.`);
  };

  const data = copyFields(fields, 1);
  return { data, bytes: values * BYTES_PER_VALUE + characters * BYTES_PER_CHARACTER };
}

/**
 * The engine takes a whole number that is past 2⁵³ only as a bigint, and only up to 64 bits.
 * @param {number | bigint} value
 * @param {string} name
 * @param {Code} code
 */
function copyNumber(value, name, code) {
  const number = Number(value);
  if (!Number.isFinite(number)) throw failure(code, `${name} must be a finite number.`);
  const needsBigInt = Number.isInteger(number) && !Number.isSafeInteger(number) && Math.abs(number) < 2 ** 63;
  return needsBigInt ? BigInt(value) : number;
}

/** @param {unknown} options */
export const optionFields = (options) => fieldsOf(options, "The options", "invalid-config");

/** @param {Fields} fields */
export const plainOptions = (fields) => plain(fields, "invalid-config");

/** @param {unknown} roles */
export const plainRoles = (roles) => plainOptions(fieldsOf(roles, "roles", "invalid-config"));

/** @param {unknown} signal */
export function checkedSignal(signal) {
  if (isAbsent(signal)) return undefined;
  if (signal instanceof AbortSignal) return signal;
  const hint = signal instanceof AbortController ? " Pass the controller's signal, not the controller." : "";
  throw failure("invalid-config", `signal must be an AbortSignal.${hint}`);
}

/**
 * @param {unknown} callback
 * @param {string} name
 */
export function checkedCallback(callback, name) {
  if (isAbsent(callback)) return undefined;
  if (typeof callback === "function") return callback;
  throw failure("invalid-config", `${name} must be a function.`);
}

/**
 * Each file as a Uint8Array or a Blob. The bytes are not copied.
 * @param {unknown} files
 */
export function checkedFiles(files) {
  const entries = Object.entries(fieldsOf(files, 'The files, as in { "attention.npy": bytes },', "bad-file"));
  return Object.fromEntries(entries.map(([name, content]) => [name, checkedContent(content, name)]));
}

/**
 * @param {unknown} content
 * @param {string} name
 * @returns {Uint8Array | Blob}
 */
function checkedContent(content, name) {
  if (content instanceof Blob) return content;
  if (typeof content === "string") return checkedContent(new TextEncoder().encode(content), name);
  try {
    if (ArrayBuffer.isView(content)) return new Uint8Array(content.buffer, content.byteOffset, content.byteLength);
    if (kindOf(content).endsWith("ArrayBuffer")) return new Uint8Array(/** @type {ArrayBuffer} */ (content));
  } catch {
    throw failure("bad-file", `${name}: its ArrayBuffer is detached, as after a transfer to a worker.`);
  }
  throw failure("bad-file", `${name}: expected its bytes, as a Uint8Array, an ArrayBuffer or a Blob.`);
}

/**
 * @param {unknown} list
 * @param {string} name
 * @param {number} bytesEach
 * @returns {ArrayLike<number>}
 */
function checkedNumbers(list, name, bytesEach) {
  const notNumbers = () => failure("invalid-input", `${name} must be a typed array, or a flat array of numbers.`);
  if (!isList(list) || kindOf(list).startsWith("Big")) throw notNumbers();
  if (list.length * bytesEach > MOST_LIST_BYTES) throw failure("too-large", `${name} is over the limit of 500 MB.`);
  if (list.length === 0) throw failure("invalid-input", `${name} is empty, or its buffer is detached.`);
  if (Array.isArray(list)) {
    for (const entry of list) if (typeof entry !== "number") throw notNumbers();
  }
  return /** @type {ArrayLike<number>} */ (list);
}

/**
 * @param {unknown} list
 * @param {string} name
 */
export function checkedFloats(list, name) {
  if (isAbsent(list)) return undefined;
  const numbers = checkedNumbers(list, name, 4);
  return numbers instanceof Float32Array ? numbers : new Float32Array(numbers);
}

/** @param {unknown} image */
function checkedImage(image) {
  if (isAbsent(image)) return undefined;
  const { data, width, height } = /** @type {Fields} */ (image);
  const numbers = checkedNumbers(data, "image.data", 1);
  const bytes = new Uint8Array(numbers);
  // Values from 0 to 1 would give a black picture.
  if (!kindOf(numbers).startsWith("Uint8") && bytes.some((byte, index) => byte !== numbers[index])) {
    throw failure("invalid-input", "image.data must hold whole numbers from 0 to 255.");
  }
  return { data: bytes, width, height };
}

/**
 * One Uint32Array for each item.
 * @param {unknown} ids
 * @param {string} name
 * @param {(items: number, tokens: number) => void} checkSize
 */
function checkedIds(ids, name, checkSize) {
  if (isAbsent(ids)) return undefined;
  const notIds = () =>
    failure("invalid-input", `${name}: expected whole numbers, 0 or more, or one list of them for each item`);
  if (!isList(ids)) throw notIds();
  const items = isList(ids[0]) ? /** @type {unknown[]} */ (ids) : [ids];
  checkSize(items.length, 1);
  let longest = 0;
  for (const item of items) {
    if (!isList(item)) throw notIds();
    longest = Math.max(longest, item.length);
  }
  checkSize(items.length, longest);

  return /** @type {ArrayLike<unknown>[]} */ (items).map((item) => {
    const converted = new Uint32Array(item.length);
    for (let index = 0; index < item.length; index++) {
      const id = typeof item[index] === "bigint" ? Number(item[index]) : item[index];
      if (typeof id !== "number" || id >>> 0 !== id) throw notIds();
      converted[index] = id;
    }
    return converted;
  });
}

/**
 * An input as the engine takes it.
 * @param {unknown} input
 * @param {(items: number, tokens: number) => void} checkSize Refuses a batch of ids before it is converted.
 */
export function checkedInput(input, checkSize) {
  const { ids, decoderIds, vectors, audio, image, ...rest } = fieldsOf(input, "The input", "invalid-input");
  return {
    fields: plain(rest, "invalid-input"),
    ids: checkedIds(ids, "ids", checkSize),
    decoderIds: checkedIds(decoderIds, "decoderIds", checkSize),
    vectors: checkedFloats(vectors, "vectors"),
    audio: checkedFloats(audio, "audio"),
    image: checkedImage(image),
  };
}
