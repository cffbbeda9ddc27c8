// The npm package's entry. docs/api.md describes it.
import {
  checkedCallback,
  checkedFiles,
  checkedFloats,
  checkedInput,
  checkedSignal,
  failure,
  optionFields,
  plainOptions,
  plainRoles,
  refuseUnknown,
} from "./arguments.js";
import { asFiles } from "./data.js";
import { learn } from "./language.js";
import { acquire, release, withMemory } from "./memory.js";
import { start } from "./site/engine.js";

/** @import { Started } from "./site/engine.js" */
/** @import * as Wasm from "./site/engine/single/attnscope.js" */

/** @typedef {Wasm.Options} Options */
/** @typedef {Required<Omit<Wasm.Config, "extras">>} Config */
/** @typedef {Wasm.RunOptions} RunOptions */
/** @typedef {Wasm.ImportOptions} ImportOptions */
/** @typedef {Wasm.Cause} Cause */
/** @typedef {Wasm.Bug} Bug */
// The generated types mark as optional every field that Rust can read back without. These are always there.
/** @typedef {Wasm.Finding & Required<Pick<Wasm.Finding, "alternatives" | "site">>} Finding */
/** @typedef {Required<Omit<Wasm.Report, "findings">> & { findings: Finding[] }} Report */
/** @typedef {Omit<Wasm.Comparison, "findings"> & { findings: Finding[], halfPrecision: boolean }} Comparison */
/** @typedef {Wasm.Step} Step */
/** @typedef {Wasm.Prediction} Prediction */
/** @typedef {Record<string, string>} Roles From a tensor's or a module's name to what it is for. */
/** @typedef {Record<string, Uint8Array | ArrayBuffer | Blob | string>} Files */
/** @typedef {Record<string, unknown>} Data Arrays and objects under `attention`, `weights`, `input`, `output`, `tokens` and the like. */

/**
 * For a call that takes long. It lets the event loop turn every few hundredths of a second.
 * @typedef {object} Watching
 * @property {(progress: { share: number, activity: string }) => void} [onProgress]
 * @property {AbortSignal} [signal]
 */

/**
 * @typedef {object} Wording
 * @property {string} [language] That of the findings: "en", which is the default, or "zh".
 */

/**
 * One of text, ids, vectors, image and audio. Text or ids may follow an image or audio in the same sequence.
 * @typedef {object} Input
 * @property {string | readonly string[]} [text] One text, or a batch.
 * @property {string} [pair] Sentence B.
 * @property {number} [padTo]
 * @property {ArrayLike<number> | ArrayLike<number>[]} [ids] One sequence, or a batch.
 * @property {ArrayLike<number>} [vectors] They go straight into layer 0.
 * @property {readonly number[]} [shape] Of the vectors: batch, tokens, dModel.
 * @property {ArrayLike<number>} [lengths] Each item's real tokens.
 * @property {{ data: ArrayLike<number>, width: number, height: number }} [image] RGBA, as `ImageData` is.
 * @property {ArrayLike<number>} [audio] Mono samples.
 * @property {number} [sampleRate]
 * @property {string} [decoderText] An encoder-decoder's answer. With neither this nor `decoderIds`, it writes its own.
 * @property {ArrayLike<number> | ArrayLike<number>[]} [decoderIds] Used as given, start token included.
 */

/** @type {Promise<Started> | undefined} */
let starting;
/**
 * Set before any model or trace exists.
 * @type {Started}
 */
let started;

/**
 * After a failure, the next call tries again.
 * @param {number} [threads]
 */
async function startOnce(threads) {
  try {
    starting ??= start(threads);
    started = await starting;
  } catch (error) {
    starting = undefined;
    throw error;
  }
  return started.engine;
}

/**
 * Loads the engine. Only the first call chooses it; later ones resolve to the same.
 * @param {{ threads?: number }} [options] Threads work in a worker of a cross-origin isolated page.
 * @returns {Promise<{ threads: number }>} The threads in use.
 */
export default async function init(options) {
  const { threads = 1, ...unknown } = optionFields(options);
  refuseUnknown(unknown, "threads");
  if (typeof threads !== "number" || !Number.isInteger(threads) || threads < 1) {
    throw failure("invalid-config", "threads must be a whole number, 1 or more.");
  }
  await startOnce(threads);
  return { threads: started.threads };
}

/**
 * @template Handle
 * @param {Handle | undefined} handle
 */
function live(handle) {
  if (!handle) throw failure("invalid-input", "This model or trace has been freed.");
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
    const decoder = handle.decoder();
    const cross = handle.cross();
    /**
     * The decoder's self-attention, if the model has one, or the file holds it beside the encoder's.
     * @readonly
     * @type {Trace | undefined}
     */
    this.decoder = decoder && new Trace(decoder);
    /**
     * Cross-attention, if the file holds it beside another kind.
     * @readonly
     * @type {Trace | undefined}
     */
    this.cross = cross && new Trace(cross);
  }

  /**
   * @template Result
   * @param {(handle: Wasm.TraceHandle) => Result | Promise<Result>} read
   */
  #read(read) {
    return withMemory(started, () => read(live(this.#handle)));
  }

  /**
   * The size of one layer. In a file the layers may differ, and the plain fields are layer 0's.
   * @param {number} layer
   */
  shapeOf(layer) {
    return live(this.#handle).shapeOf(layer);
  }

  /**
   * One head's map: queries × keys, row by row.
   * @param {number} layer
   * @param {number} head
   */
  async attention(layer, head, item = 0) {
    return this.#read((handle) => handle.attention(layer, head, item));
  }

  /**
   * The same map with each weight times the norm of what it carries.
   * @param {number} layer
   * @param {number} head
   */
  async normWeighted(layer, head, item = 0) {
    return this.#read((handle) => handle.normWeighted(layer, head, item));
  }

  /** The encoder's output: tokens × dModel. */
  async output(item = 0) {
    return this.#read((handle) => handle.output(item));
  }

  /** Attention rolled out through the last layer: tokens × tokens. */
  async rollout(item = 0) {
    return this.#read((handle) => handle.rollout(item));
  }

  /**
   * The labelled heatmap.
   * @param {number} layer
   * @param {number} head
   */
  async svg(layer, head) {
    return this.#read((handle) => handle.svg(layer, head));
  }

  /**
   * The model's best answers, the most probable first.
   * @param {Wasm.PredictionOptions} [options]
   */
  async predictions(options) {
    const settings = plainOptions(optionFields(options));
    return this.#read((handle) => handle.predictions(settings));
  }

  /**
   * @param {Wording} [options]
   * @returns {Promise<Report>}
   */
  async report(options) {
    const { language, ...unknown } = optionFields(options);
    refuseUnknown(unknown, "language");
    const code = language === undefined ? "en" : await learn(started.engine, language);
    return this.#read((handle) => /** @type {Report} */ (handle.report(code)));
  }

  /**
   * @param {Trace} other
   * @param {Watching & Wording} [options]
   * @returns {Promise<Comparison>}
   */
  async compare(other, options) {
    if (!(other instanceof Trace)) throw failure("invalid-input", "compare takes another trace.");
    const { language, onProgress, signal, ...unknown } = optionFields(options);
    refuseUnknown(unknown, "language, onProgress, signal");
    const callback = checkedCallback(onProgress, "onProgress");
    const stop = checkedSignal(signal);
    const code = language === undefined ? "en" : await learn(started.engine, language);
    return /** @type {Comparison} */ (await this.#read((handle) => handle.compare(live(other.#handle), code, callback, stop)));
  }

  /** Gives its memory back now, and not whenever it is collected. That frees its `decoder` and `cross` too. */
  free() {
    this.decoder?.free();
    this.cross?.free();
    release(this.#handle);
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
    /** @readonly */
    this.config = /** @type {Config} */ (handle.config());
    /** @readonly What neither your own weights nor the options said. */ this.assumed = handle.assumed();
    /** @readonly The tensors of your own weights that play no part. */ this.unused = handle.unused();
  }

  /**
   * An untrained model.
   * @param {Options} [options]
   */
  static async random(options) {
    const config = plainOptions(optionFields(options));
    const engine = await startOnce();
    return new Model(await acquire(started, () => engine.ModelHandle.random(config)));
  }

  /**
   * A checkpoint, a saved model or bare weights.
   * @param {Files} files
   * @param {Options & { roles?: Roles }} [options] What the files cannot say, such as `heads`.
   */
  static async load(files, options) {
    const contents = checkedFiles(files);
    const { roles, ...rest } = optionFields(options);
    const config = plainOptions(rest);
    const given = plainRoles(roles);
    const engine = await startOnce();
    return new Model(await acquire(started, () => engine.ModelHandle.load(contents, config, given)));
  }

  /**
   * A checkpoint from the Hugging Face Hub. Browsers keep it in their cache.
   * @param {string} name
   * @param {Options & { endpoint?: string, revision?: string, subfolder?: string, onProgress?: (progress: Wasm.Progress) => void, signal?: AbortSignal }} [options]
   */
  static async fromHub(name, options) {
    if (typeof name !== "string") throw failure("invalid-input", "The model's name must be a string.");
    const { endpoint, revision, subfolder, onProgress, signal, ...rest } = optionFields(options);
    const address = plainOptions({ name, endpoint, revision, subfolder });
    const config = plainOptions(rest);
    const callback = checkedCallback(onProgress, "onProgress");
    const stop = checkedSignal(signal);
    const engine = await startOnce();
    return new Model(await acquire(started, () => engine.ModelHandle.fromHub(address, config, callback, stop)));
  }

  /**
   * @param {Input} input
   * @param {RunOptions} [options]
   */
  async run(input, options) {
    const checked = checkedInput(input, (items, tokens) => live(this.#handle).checkRun(items, tokens));
    const changes = plainOptions(optionFields(options));
    return new Trace(await acquire(started, () => live(this.#handle).run(checked, changes)));
  }

  /**
   * [layer][head]: how far the best answer's probability falls when that head is silenced.
   * @param {Input} input
   * @param {Wasm.EffectOptions & Watching} [options]
   */
  async headEffects(input, options) {
    const checked = checkedInput(input, (items, tokens) => live(this.#handle).checkRun(items, tokens));
    const { onProgress, signal, ...rest } = optionFields(options);
    const settings = plainOptions(rest);
    const callback = checkedCallback(onProgress, "onProgress");
    const stop = checkedSignal(signal);
    return withMemory(started, () => live(this.#handle).headEffects(checked, settings, callback, stop));
  }

  /**
   * The gradient's norm in each layer, for the squared error against `target` or a seeded random one.
   * @param {Input} input
   * @param {{ target?: ArrayLike<number> }} [options]
   */
  async gradients(input, options) {
    const checked = checkedInput(input, (items, tokens) => live(this.#handle).checkGradients(items, tokens));
    const { target, ...unknown } = optionFields(options);
    refuseUnknown(unknown, "target");
    const values = checkedFloats(target, "target");
    return withMemory(started, () => live(this.#handle).gradients(checked, values));
  }

  /** Files that `Model.load` reopens. */
  async save() {
    return withMemory(started, () => live(this.#handle).save());
  }

  /** Gives its memory back, once its traces are freed too. */
  free() {
    release(this.#handle);
    this.#handle = undefined;
  }
}

/**
 * Attention that other code computed.
 * @param {Files | Data | readonly unknown[]} files Or the maps themselves, as [layer][head][query][key].
 * @param {ImportOptions} [options]
 */
export async function importAttention(files, options) {
  const contents = asFiles(files);
  const settings = plainOptions(optionFields(options));
  const engine = await startOnce();
  return new Trace(await acquire(started, () => engine.TraceHandle.import(contents, settings)));
}

/**
 * How an encoder is built, and what is wrong with it.
 * @typedef {object} Explanation
 * @property {boolean} agrees Whether a correct encoder with these weights gives your numbers.
 * @property {Cause} [bug] If not, the cause that reproduces them.
 * @property {Cause[]} alternatives Other causes that give the same numbers.
 * @property {number} [layer] The first layer that makes the mistake or, if there is no `bug`, the first that differs.
 * @property {Options & { roles?: Roles }} fitted What was worked out, as options for `Model.load`.
 * @property {Wasm.Level} level
 * @property {string} headline The answer in a few words.
 * @property {string} verdict What it rests on.
 * @property {Finding[]} findings
 * @property {Model} model The weights as a correct encoder of the fitted kind.
 */

/**
 * Explains weights, an input and the attention that they gave, which are told apart by their contents.
 * @param {Files | Data} files
 * @param {Options & { roles?: Roles } & Watching & Wording} [options] Config fields are fixed, and those left out are fitted.
 * @returns {Promise<Explanation>}
 */
export async function explain(files, options) {
  const contents = asFiles(files);
  const { roles, language, onProgress, signal, ...rest } = optionFields(options);
  const config = plainOptions(rest);
  const given = plainRoles(roles);
  const callback = checkedCallback(onProgress, "onProgress");
  const stop = checkedSignal(signal);
  const engine = await startOnce();
  const code = await learn(engine, language);
  const result = await acquire(started, () => engine.explain(contents, config, given, code, callback, stop));
  return /** @type {Explanation} */ ({ ...result, model: new Model(result.model) });
}

/**
 * Trains a fresh model on a task.
 * @param {Wasm.TrainOptions & Wording & { onStep?: (step: Step) => void, signal?: AbortSignal }} [options]
 */
export async function train(options) {
  const { language, onStep, signal, ...rest } = optionFields(options);
  const settings = plainOptions(rest);
  const callback = checkedCallback(onStep, "onStep");
  const stop = checkedSignal(signal);
  const engine = await startOnce();
  const code = await learn(engine, language);
  const trained = await acquire(started, () => engine.train(settings, code, callback, stop));
  return { ...trained, model: new Model(trained.model) };
}
