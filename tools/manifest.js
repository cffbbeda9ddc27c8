// Prints the package.json of pkg/: the repository's own, with the crate's version and without what only a checkout needs.
import { readFileSync } from "node:fs";

const read = (/** @type {string} */ file) => readFileSync(new URL(`../${file}`, import.meta.url), "utf8");
const manifest = JSON.parse(read("package.json").replaceAll("pkg/", ""));
for (const field of ["files", "scripts", "devDependencies"]) delete manifest[field];
const version = /^version = "(.+)"$/m.exec(read("Cargo.toml"))?.[1];
console.log(JSON.stringify({ name: manifest.name, version, ...manifest }, null, 2));
