// Paired measurements, and the tables that they go into.
import { setTimeout as sleep } from "node:timers/promises";

/** Long enough for the last contender's threads to stop spinning. */
const REST_MILLISECONDS = 60;

/** @param {number[]} values */
export function median(values) {
  const sorted = [...values].sort((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/**
 * Runs the contenders turn about, with another going first in each round. Returns each one's results.
 * @param {number} rounds
 * @param {(() => Promise<number>)[]} contenders
 */
export async function turnAbout(rounds, contenders) {
  const results = contenders.map(() => /** @type {number[]} */ ([]));
  for (let turn = 0; turn < rounds * contenders.length; turn++) {
    const index = (turn + Math.floor(turn / contenders.length)) % contenders.length;
    await sleep(REST_MILLISECONDS);
    results[index].push(await contenders[index]());
  }
  return results;
}

/**
 * The median of each round's own ratio, which a slow spell of the machine disturbs least.
 * @param {number[]} above
 * @param {number[]} below
 */
export const ratio = (above, below) => `${median(above.map((value, round) => value / below[round])).toFixed(2)}×`;

/** @param {number[]} times */
export const milliseconds = (times) => `${median(times).toFixed(median(times) < 100 ? 1 : 0)} ms`;

/** @param {number} bytes */
export const megabytes = (bytes) => `${(bytes / 1e6).toFixed(bytes < 1e7 ? 2 : 0)} MB`;

/**
 * @param {string[]} heading
 * @param {(string | number)[][]} rows
 */
export function printTable(heading, rows) {
  console.log(["", ...[heading, heading.map(() => "---"), ...rows].map((row) => `| ${row.join(" | ")} |`)].join("\n"));
}
