// Shows the page in a frame of a notebook. Nothing is fetched: each of the site's files becomes a blob with an address.

/** @typedef {{ name: string, type: string, bytes: DataView<ArrayBuffer> }} Entry */

/** How the site's scripts name each other and their modules: "./engine.js", or wasm-bindgen's 'page_bg.wasm'. */
const REFERENCE = /(["'])(\.\/[\w./-]+|\w+_bg\.wasm)\1/g;

/** The page's own policy allows only files from its host, and these are blobs. */
const POLICY = "script-src blob: 'wasm-unsafe-eval'; img-src blob:; object-src 'none'; base-uri 'none'; form-action 'none'";

/**
 * An address for each file. A script or a page gets the addresses of the files that it names.
 * @param {Entry[]} site
 */
function addresses(site) {
  /** @type {Map<string, string>} */
  const made = new Map();

  /** @type {(name: string) => string | undefined} */
  function addressOf(name) {
    const entry = site.find((entry) => entry.name === name);
    if (!entry || made.has(name)) return made.get(name);
    const content = /\.(js|html)$/.test(name) ? relinked(entry) : entry.bytes;
    made.set(name, URL.createObjectURL(new Blob([content], { type: entry.type })));
    return made.get(name);
  }

  /** @param {Entry} entry */
  function relinked({ name, bytes }) {
    const folder = name.slice(0, name.lastIndexOf("/") + 1);
    return new TextDecoder().decode(bytes).replace(REFERENCE, (reference, quote, path) => {
      const address = addressOf(folder + path.replace("./", ""));
      return address ? quote + address + quote : reference;
    });
  }

  for (const { name } of site) addressOf(name);
  return { made, relinked };
}

/**
 * Runs in the frame. The page's WebAssembly names its worker, its samples and its icon by path, where no script can be relinked.
 * @param {Record<string, string>} paths
 * @param {File[][]} drops
 */
async function startInFrame(paths, drops) {
  const resolved = (/** @type {any} */ path) => paths[String(path).replace(/^\.\//, "")] ?? path;
  const { Worker, fetch } = window;
  window.fetch = (path, options) => fetch(resolved(path), options);
  window.Worker = class extends Worker {
    constructor(/** @type {string | URL} */ path, /** @type {WorkerOptions | undefined} */ options) {
      super(resolved(path), options);
    }
  };
  // The Back button belongs to the notebook.
  history.pushState = history.replaceState = () => {};
  const { visit } = await import(paths["guest.js"]);
  await visit(() => import(paths["main.js"]), drops);
  for (const image of Array.from(document.images)) image.src = resolved(image.getAttribute("src"));
}

/** @typedef {{ get(name: string): any, widget_manager: { get_model(id: string): Promise<Model> } }} Model */

/** @param {{ model: Model, el: HTMLElement }} widget */
async function render({ model, el }) {
  const holder = await model.widget_manager.get_model(model.get("holder").replace("IPY_MODEL_", ""));
  /** @type {Entry[]} */
  const site = holder.get("site");
  const { made, relinked } = addresses(site);
  const drops = model.get("drops").map((/** @type {Entry[]} */ files) => files.map(({ name, bytes }) => new File([bytes], name)));

  const index = /** @type {Entry} */ (site.find(({ name }) => name === "index.html"));
  const page = new DOMParser().parseFromString(relinked(index), "text/html");
  page.querySelector("meta[http-equiv]")?.setAttribute("content", POLICY);
  const starter = `await (${startInFrame})(${JSON.stringify(Object.fromEntries(made))}, frameElement.drops);`;
  const starterAddress = URL.createObjectURL(new Blob([starter], { type: "text/javascript" }));
  page.querySelector("script")?.setAttribute("src", starterAddress);

  const frame = Object.assign(document.createElement("iframe"), { title: "attnscope", drops });
  frame.style.cssText = `width: 100%; height: ${model.get("height")}px; border: 1px solid #8884; box-sizing: border-box`;
  frame.srcdoc = `<!doctype html>${page.documentElement.outerHTML}`;
  el.append(frame);
  return () => [...made.values(), starterAddress].forEach((address) => URL.revokeObjectURL(address));
}

export default { render };
