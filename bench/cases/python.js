import { printTable } from "../support/measure.js";
import { python } from "../support/python.js";

export const title = "Python's check, capture and save";

export async function run() {
  printTable(["One thread", "Measured"], JSON.parse(await python("live.py")));
}
