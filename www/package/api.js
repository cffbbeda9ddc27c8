// The npm package's entry. docs/api.md describes it.
import { start } from "./site/engine.js";

/** @import * as Wasm from "./site/engine/single/attnscope.js" */

/** @typedef {Wasm.Options} Options */
/** @typedef {Omit<Wasm.Config, "extras">} Config */
/** @typedef {Wasm.RunOptions} RunOptions */
/** @typedef {Wasm.Report} Report */
/** @typedef {Wasm.Finding} Finding */
/** @typedef {Wasm.Comparison} Comparison */
/** @typedef {Wasm.Step} Step */
/** @typedef {Record<string, Uint8Array | ArrayBuffer | Blob | string>} Files */

/**
 * One of text, ids, vectors, image and audio. Text or ids may follow an image or audio in the same sequence.
 * @typedef {object} Input
 * @property {string} [text]
 * @property {string} [pair] Sentence B.
 * @property {number} [padTo]
 * @property {ArrayLike<number> | ArrayLike<number>[]} [ids] One sequence, or a batch.
 * @property {ArrayLike<number>} [vectors] They go straight into layer 0.
 * @property {readonly number[]} [shape] Of the vectors: batch, tokens, dModel.
 * @property {ArrayLike<number>} [lengths] Each item's real tokens.
 * @property {{ data: ArrayLike<number>, width: number, height: number }} [image] RGBA, as `ImageData` is.
 * @property {ArrayLike<number>} [audio] Mono samples.
 * @property {number} [sampleRate]
 */

/** @type {ReturnType<typeof start> | undefined} */
let starting;

/** @param {string} message */
const invalid = (message) => Object.assign(new Error(message), { code: "invalid-input" });

const engine = async () => (await (starting ??= start())).engine;

/**
 * Loads the engine. Only the first call chooses it; later ones resolve to the same.
 * @param {{ threads?: number }} [options] Threads work in a worker of a cross-origin isolated page.
 * @returns {Promise<{ threads: number }>} The threads in use.
 */
export default async function init(options) {
  const wanted = options?.threads;
  if (wanted !== undefined && !(Number.isInteger(wanted) && wanted > 0)) {
    throw Object.assign(new Error("threads must be a whole number, 1 or more."), { code: "invalid-config" });
  }
  try {
    return { threads: (await (starting ??= start(wanted))).threads };
  } catch (error) {
    starting = undefined;
    throw error;
  }
}

/**
 * @template Handle
 * @param {Handle | undefined} handle
 */
function live(handle) {
  if (!handle) throw invalid("This model or trace has been freed.");
  return handle;
}

/** Every layer's and head's attention on one input. */
export class Trace {
  /** @type {Wasm.TraceHandle | undefined} */
  #handle;

  /** @param {Wasm.TraceHandle} handle Traces come from `model.run` and `importAttention`. */
  constructor(handle) {
    this.#handle = handle;
    const shape = handle.shape();
    /** @readonly */ this.layers = shape.layers;
    /** @readonly */ this.heads = shape.heads;
    /** @readonly */ this.queries = shape.queries;
    /** @readonly */ this.keys = shape.keys;
    /** @readonly The size of the batch. */ this.items = shape.items;
    /** @readonly Labels of the first item, if it has any. */ this.tokens = handle.tokens();
    /** @readonly */ this.ids = Array.from(handle.ids());
  }

  /**
   * One head's map: queries × keys, row by row.
   * @param {number} layer
   * @param {number} head
   */
  async attention(layer, head, item = 0) {
    return live(this.#handle).attention(layer, head, item);
  }

  /**
   * The same map with each weight times the norm of what it carries.
   * @param {number} layer
   * @param {number} head
   */
  async normWeighted(layer, head, item = 0) {
    return live(this.#handle).normWeighted(layer, head, item);
  }

  /** The encoder's output: tokens × dModel. */
  async output(item = 0) {
    return live(this.#handle).output(item);
  }

  /** Attention rolled out through the last layer: tokens × tokens. */
  async rollout(item = 0) {
    return live(this.#handle).rollout(item);
  }

  /**
   * The labelled heatmap.
   * @param {number} layer
   * @param {number} head
   */
  async svg(layer, head) {
    return live(this.#handle).svg(layer, head);
  }

  /** @returns {Promise<Report>} */
  async report() {
    return live(this.#handle).report();
  }

  /**
   * @param {Trace} other
   * @returns {Promise<Comparison>}
   */
  async compare(other) {
    if (!(other instanceof Trace)) throw invalid("compare takes another trace.");
    return live(this.#handle).compare(live(other.#handle));
  }

  /** Gives its memory back now, and not whenever it is collected. */
  free() {
    this.#handle?.free();
    this.#handle = undefined;
  }
}

/** An encoder with its weights and its tokenizer. */
export class Model {
  /** @type {Wasm.ModelHandle | undefined} */
  #handle;

  /** @param {Wasm.ModelHandle} handle Models come from `random`, `load`, `fromHub` and `train`. */
  constructor(handle) {
    this.#handle = handle;
    /** @readonly @type {Config} */
    this.config = handle.config();
  }

  /**
   * An untrained model.
   * @param {Options} [options]
   */
  static async random(options) {
    return new Model((await engine()).ModelHandle.random(options));
  }

  /**
   * A checkpoint, a saved model or bare weights.
   * @param {Files} files
   * @param {Options} [options] What the files cannot say, such as `heads`.
   */
  static async load(files, options) {
    return new Model(await (await engine()).ModelHandle.load(files, options));
  }

  /**
   * A checkpoint from the Hugging Face Hub. Browsers keep it in their cache.
   * @param {string} name
   * @param {Options & { endpoint?: string, revision?: string, onProgress?: (progress: Wasm.Progress) => void, signal?: AbortSignal }} [options]
   */
  static async fromHub(name, options) {
    return new Model(await (await engine()).ModelHandle.fromHub(name, options));
  }

  /**
   * @param {Input} input
   * @param {RunOptions} [options]
   */
  async run(input, options) {
    return new Trace(live(this.#handle).run(input, options));
  }

  /**
   * The gradient's norm in each layer, for the squared error against `target` or a seeded random one.
   * @param {Input} input
   * @param {{ target?: ArrayLike<number> }} [options]
   */
  async gradients(input, options) {
    return live(this.#handle).gradients(input, options);
  }

  /** Files that `Model.load` reopens. */
  async save() {
    return live(this.#handle).save();
  }

  /** Gives its memory back, once its traces are freed too. */
  free() {
    this.#handle?.free();
    this.#handle = undefined;
  }
}

/**
 * Attention that other code computed.
 * @param {Files} files
 * @param {Wasm.ImportOptions} [options]
 */
export async function importAttention(files, options) {
  return new Trace(await (await engine()).TraceHandle.import(files, options));
}

/**
 * Trains a fresh model on a task.
 * @param {Wasm.TrainOptions & { onStep?: (step: Step) => void, signal?: AbortSignal }} [options]
 */
export async function train(options) {
  const [model, accuracy, history, findings, memory] = await (await engine()).train(options);
  return { model: new Model(model), accuracy, history, findings, memory };
}
