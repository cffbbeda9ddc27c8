// Takes the place of the page's main.js when Python serves it.
import { visit } from "./guest.js";

/** @type {string[]} */
const names = await (await fetch("./files.json")).json();
const fetching = names.map(async (name, index) => new File([await (await fetch(`./files/${index}`)).blob()], name));
// After a reload, the link would ask for the very files that are about to be given.
if (names.length > 0) history.replaceState(null, "", location.pathname);
const main = "./main.js";
await visit(() => import(main), await Promise.all(fetching));
