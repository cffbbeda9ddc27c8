// Prints the package.json of pkg/: the repository's own, without what only a checkout needs.
import { readFileSync } from "node:fs";

const text = readFileSync(new URL("../package.json", import.meta.url), "utf8");
const manifest = JSON.parse(text.replaceAll("pkg/", ""));
for (const field of ["files", "scripts", "devDependencies"]) delete manifest[field];
console.log(JSON.stringify(manifest, null, 2));
