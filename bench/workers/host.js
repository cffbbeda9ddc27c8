// Answers the calls of bench/support/remote.js.
addEventListener("message", async ({ data: { module, name, args } }) => {
  try {
    postMessage({ result: await (await import(`./${module}.js`))[name](...args) });
  } catch (error) {
    postMessage({ failure: `${module}.${name}: ${error}` });
  }
});
