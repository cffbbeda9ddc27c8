// Takes the place of the page's main.js when Python serves it.
import { visit } from "./guest.js";

/** @type {string[][]} */
const names = await (await fetch("./files.json")).json();
/** @type {(name: string, path: string) => Promise<File>} */
const fetched = async (name, path) => new File([await (await fetch(path)).blob()], name);
const fetching = names.map((files, drop) => Promise.all(files.map((name, index) => fetched(name, `./files/${drop}/${index}`))));
// After a reload, the link would ask for the very files that are about to be given.
if (names.length > 0) history.replaceState(null, "", location.pathname);
const main = "./main.js";
await visit(() => import(main), await Promise.all(fetching));
