// Takes the place of the page's main.js when Python serves it.
import { visit } from "./guest.js";

/** @type {string[]} */
const names = await (await fetch("./files.json")).json();
const fetching = names.map(async (name, index) => new File([await (await fetch(`./files/${index}`)).blob()], name));
const main = "./main.js";
await visit(() => import(main), await Promise.all(fetching));
