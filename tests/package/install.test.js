// The packages as a stranger gets them: installed outside the checkout, and running the examples.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { launchChromium } from "../../tools/browsers.js";
import { parts, says } from "../browser/support/page.js";
import { FULL, ROOT, serveHub, serveSite } from "../browser/support/servers.js";

const project = mkdtempSync(join(tmpdir(), "attnscope-"));
const tool = (name) => join(ROOT, "node_modules/.bin", name);
let hub, browser;

async function run(command, args, cwd = project, more = {}) {
  const env = { ...process.env, HF_ENDPOINT: hub.origin, VITE_HF_ENDPOINT: hub.origin, ...more };
  return (await promisify(execFile)(command, args, { cwd, env }).catch((error) => assert.fail(`${error.message}\n${error.stdout}`))).stdout;
}

async function commitAll(folder) {
  await run("git", ["init", "--quiet"], folder);
  await run("git", ["add", "."], folder);
  await run("git", ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message", "Release"], folder);
}

/** Starts a server, opens the address that it prints, and stops it after `check`. */
async function visit(command, args, check) {
  const env = { ...process.env, VITE_HF_ENDPOINT: hub.origin, NO_COLOR: "1" };
  const server = spawn(command, args, { cwd: project, env, detached: true, stdio: ["ignore", "pipe", "inherit"] });
  try {
    let address;
    while (!address) address = `${(await once(server.stdout, "data"))[0]}`.match(/http:\/\/127\.0\.0\.1:\d+\//)?.[0];
    const page = await browser.newPage();
    await page.goto(address);
    await check(page);
  } finally {
    process.kill(-server.pid);
  }
}

before(async () => {
  [hub, browser] = await Promise.all([serveHub(), launchChromium()]);
  writeFileSync(join(project, "package.json"), '{ "type": "module" }');
  const tarball = (await run("npm", ["pack", "--silent", join(ROOT, "pkg")])).trim();
  await run("npm", ["install", "--no-audit", "--no-fund", `./${tarball}`]);
  cpSync(join(ROOT, "examples/node.js"), join(project, "node.js"));
  cpSync(join(ROOT, "examples/vite"), project, { recursive: true });
});

after(async () => {
  hub.close();
  await browser.close();
  rmSync(project, { recursive: true });
});

test("the Node example runs MiniLM", async () => {
  assert.match(await run("node", ["node.js"]), /^Rows are valid\. 25 of 72.*\nit → because\n$/);
});

test("installing the repository from git builds the package, once, and gives what the tarball does", async () => {
  const [repository, user] = [join(project, "checkout"), join(project, "user")];
  for (const file of ["package.json", "package-lock.json", ".gitignore", "tools/prepare.sh"]) cpSync(join(ROOT, file), join(repository, file));
  // The real build would take minutes, and has just made pkg/.
  const builds = join(project, "builds.txt");
  writeFileSync(join(repository, "dev"), `#!/bin/sh\necho "$1" >>'${builds}'\ncp -R '${join(ROOT, "pkg")}' pkg\n`, { mode: 0o755 });
  await commitAll(repository);
  mkdirSync(user);
  writeFileSync(join(user, "package.json"), '{ "type": "module" }');
  await run("npm", ["install", "--prefer-offline", "--no-audit", "--no-fund", `git+${pathToFileURL(repository)}`], user);
  assert.equal(readFileSync(builds, "utf8"), "package\n");

  const listing = (folder) => readdirSync(folder, { recursive: true }).sort();
  assert.deepEqual(listing(join(user, "node_modules/attnscope/pkg")), listing(join(project, "node_modules/attnscope")));
  cpSync(join(ROOT, "examples/node.js"), join(user, "node.js"));
  assert.match(await run("node", ["node.js"], user), /^Rows are valid/);
  assert.match(await run(join(user, "node_modules/.bin/attnscope"), ["--help"], user), /^Usage: attnscope/);
});

test("the snippets in the API's page run", async () => {
  const snippets = [...readFileSync(join(ROOT, "docs/api.md"), "utf8").matchAll(/```js\n([^]*?)```/g)].map((match) => match[1]);
  writeFileSync(join(project, "manual.js"), snippets.join("\n"));
  assert.match(await run("node", ["manual.js"]), /Rows are valid/);
});

test("the Vite example passes tsc --strict, and runs MiniLM when built and in development", async () => {
  const types = ["--types", join(ROOT, "node_modules/vite/client")];
  await run(tool("tsc"), ["--strict", "--noEmit", "--target", "es2022", "--module", "esnext", "--moduleResolution", "bundler", ...types, "main.ts"]);
  await run(tool("vite"), ["build", "--base", "./"]);
  const works = async (page) => {
    await says(page.locator("p"), /^Rows are valid\. 25 of 72/);
    await page.locator("svg").waitFor();
  };
  const [site, page] = [await serveSite({ folder: join(project, "dist") }), await browser.newPage()];
  await page.goto(site.url);
  await works(page).finally(site.close);
  await visit(tool("vite"), ["--host", "127.0.0.1", "--port", "0"], works);
});

test("npx attnscope serves the page, with threads", () =>
  visit("npx", ["--no", "attnscope", "--", "--port", "0"], async (page) => {
    await says(parts(page).verdict, /^Rows are valid/);
    await parts(page).button(/^More/).click();
    await says(page.locator("aside footer"), /relaxed SIMD/i);
  }));

test("the crate packages, and runs its example as a git dependency with no browser crates", { skip: !FULL }, async () => {
  // A folder of its own keeps this build from taking the place of the checkout's.
  // With one quick profile, the package's check and the dependent share their dependencies.
  const folder = join(process.env.CARGO_TARGET_DIR ?? join(ROOT, "target"), "dependent");
  const target = { CARGO_TARGET_DIR: folder, CARGO_PROFILE_DEV_OPT_LEVEL: "0", CARGO_PROFILE_DEV_DEBUG: "false", CARGO_INCREMENTAL: "0" };
  const [repository, dependent] = [join(project, "repository"), join(project, "dependent")];
  await run("cargo", ["package", "--quiet", "--allow-dirty", "--config", "profile.dev.package.attnscope.opt-level=0"], ROOT, target);
  const { version } = JSON.parse(readFileSync(join(ROOT, "pkg/package.json")));
  cpSync(join(folder, `package/attnscope-${version}`), repository, { recursive: true });
  await commitAll(repository);
  mkdirSync(join(dependent, "src"), { recursive: true });
  cpSync(join(ROOT, "examples/diagnose.rs"), join(dependent, "src/main.rs"));
  cpSync(join(ROOT, "Cargo.lock"), join(dependent, "Cargo.lock"));
  const manifest = `[package]\nname = "dependent"\nedition = "2024"\n[dependencies]\nattnscope = { git = "${pathToFileURL(repository)}" }\n`;
  writeFileSync(join(dependent, "Cargo.toml"), manifest);
  assert.doesNotMatch(await run("cargo", ["tree", "--quiet"], dependent, target), /wasm-bindgen|web-sys|js-sys|leptos/);
  assert.match(await run("cargo", ["run", "--quiet"], dependent, target), /saturated: In layer 0/);
  await run("cargo", ["clean", "--quiet", "--package", "attnscope", "--package", "dependent"], dependent, target);
});
