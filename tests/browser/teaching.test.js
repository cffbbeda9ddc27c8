// Steps and Sweep, by mouse and by keyboard.
import assert from "node:assert/strict";
import { eventually, pageTests, says } from "./support/page.js";

const test = pageTests();

test(
  "a dot of the sweep opens its model, whose steps mark the bug",
  async (ui) => {
    await ui.tab("Sweep").click();
    await ui.choose("Vary", "heads");
    await says(ui.page.locator(".reading"), /From 1 to 16 heads/);
    await ui.button(/^heads 2, seed 3, with the bug/).click();
    await ui.page.keyboard.press("ArrowRight");
    const name = await ui.page.locator(":focus").getAttribute("aria-label");
    const [, keys] = name.match(/^heads 2, seed 4, with the bug: (.*)/);
    await eventually(() => assert.match(ui.page.url(), /bug=no-scale.*heads=2.*seed=4.*view=sweep/));
    await says(ui.verdict, new RegExp(`spreads over ${keys}`));

    await ui.tab("Steps").click();
    await ui.tab(/Scores/).click();
    await ui.page.keyboard.press("ArrowDown");
    await says(ui.page.getByRole("tabpanel", { name: "Scale" }), /The bug acts here[^]*Wrong\s+scores = q @ k/);
    await says(ui.page.locator(":focus"), /Scale\s+\[1, 2, 12, 12\]/);
    await ui.page.getByRole("row", { name: /street/ }).click();
    await says(ui.readout, /^The → street/);
  },
  { link: "#v=4&dModel=32&layers=1" },
);
