// A W3C WebDriver client with just what the tests need, for the browsers that Playwright cannot drive.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { which } from "../../../tools/browsers.js";

const SCRIPT_MILLISECONDS = 120_000;
const START_MILLISECONDS = 30_000;

function firefoxOptions() {
  // conda-forge's `firefox` is not the binary, which geckodriver insists on.
  const inApp = process.platform === "darwin" ? "Contents/MacOS/firefox" : "firefox";
  const binary = join(dirname(which("firefox") ?? "."), "FirefoxApp", inApp);
  return { args: ["-headless", "--width=1280", "--height=900"], ...(existsSync(binary) && { binary }) };
}

const DRIVERS = {
  firefox: (port) => ({
    command: ["geckodriver", `--port=${port}`, "--websocket-port=0"],
    capabilities: { "moz:firefoxOptions": firefoxOptions() },
  }),
  webkit: (port) => ({ command: ["xvfb-run", "--auto-servernum", "WebKitWebDriver", `--port=${port}`], capabilities: {} }),
};

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** Starts a headless "firefox" or "webkit". */
export async function launch(name) {
  const port = await freePort();
  const { command, capabilities } = DRIVERS[name](port);
  // In a process group of its own, so that the display and the browser end with it.
  const driver = spawn(command[0], command.slice(1), { stdio: "ignore", detached: true });
  await once(driver, "spawn");
  const stop = () => {
    process.off("exit", stop);
    if (driver.exitCode === null) process.kill(-driver.pid);
  };
  process.on("exit", stop);

  async function send(method, path, body) {
    const request = { method, headers: { "content-type": "application/json" }, body: body && JSON.stringify(body) };
    const response = await fetch(`http://127.0.0.1:${port}${path}`, request);
    const { value } = await response.json();
    if (!response.ok) throw new Error(`${name}: ${value.error}: ${value.message}`);
    return value;
  }

  let session;
  try {
    const deadline = Date.now() + START_MILLISECONDS;
    while (!(await send("GET", "/status").catch(() => false))) {
      if (Date.now() > deadline || driver.exitCode !== null) throw new Error(`${command.join(" ")} did not start.`);
      await sleep(100);
    }
    const alwaysMatch = { ...capabilities, timeouts: { script: SCRIPT_MILLISECONDS } };
    session = `/session/${(await send("POST", "/session", { capabilities: { alwaysMatch } })).sessionId}`;
  } catch (error) {
    stop();
    throw error;
  }

  return {
    goto: (url) => send("POST", `${session}/url`, { url }),

    /** Calls a function in the page. Its arguments and its result must be JSON. */
    async evaluate(task, ...args) {
      const script = `const done = arguments[arguments.length - 1];
        (async () => (${task})(...[...arguments].slice(0, -1)))()
          .then((result) => done({ result }), (error) => done({ failure: String(error) }));`;
      const { result, failure } = await send("POST", `${session}/execute/async`, { script, args });
      if (failure) throw new Error(`${name}: ${failure}`);
      return result;
    },

    /** The window as a PNG. */
    screenshot: async () => Buffer.from(await send("GET", `${session}/screenshot`), "base64"),

    close: () => send("DELETE", session).finally(stop),
  };
}
