// The limit: a loop of fused multiply-adds that never touches memory, assembled here byte by byte.
import { time } from "./common.js";

/** Enough independent sums to hide the instruction's latency, and few enough to stay in registers. */
const SUMS = 12;
const TURNS = 10_000_000;

const [I32, F32, V128] = [0x7f, 0x7d, 0x7b];
const [LOOP, END, BRANCH_IF, GET, SET, TEE, CONSTANT, SUBTRACT, VOID] = [0x03, 0x0b, 0x0d, 0x20, 0x21, 0x22, 0x41, 0x6b, 0x40];
const [SPLAT, FIRST_LANE, ADD, MULTIPLY_ADD] = [[0xfd, 0x13], [0xfd, 0x1f, 0], [0xfd, 0xe4, 0x01], [0xfd, 0x85, 0x02]];

/** @param {number[]} bytes */
const sized = (bytes) => [(bytes.length & 0x7f) | 0x80, bytes.length >> 7, ...bytes];

// Local 0 counts the turns, 1 is a number, 2 is that number in every lane, and the sums follow.
const sums = Array.from({ length: SUMS }, (_, index) => 3 + index);
const body = [
  ...[1, 1 + SUMS, V128],
  ...[GET, 1, ...SPLAT, SET, 2],
  // Each starts from another value, or the compiler could merge them.
  ...sums.flatMap((sum) => [GET, sum - 1, GET, 2, ...ADD, SET, sum]),
  ...[LOOP, VOID],
  ...sums.flatMap((sum) => [GET, 2, GET, 2, GET, sum, ...MULTIPLY_ADD, SET, sum]),
  ...[GET, 0, CONSTANT, 1, SUBTRACT, TEE, 0, BRANCH_IF, 0, END],
  ...[GET, 2, ...sums.flatMap((sum) => [GET, sum, ...ADD]), ...FIRST_LANE, END],
];
const { instance } = await WebAssembly.instantiate(
  Uint8Array.from([
    ...[0, 0x61, 0x73, 0x6d, 1, 0, 0, 0],
    ...[1, ...sized([1, 0x60, 2, I32, F32, 1, F32])],
    ...[3, ...sized([1, 0])],
    ...[7, ...sized([1, 1, "f".charCodeAt(0), 0, 0])],
    ...[10, ...sized([1, ...sized(body)])],
  ]),
);
const spin = /** @type {(turns: number, value: number) => number} */ (instance.exports.f);

/** In GFLOP/s: each instruction is two operations on four lanes. */
export const run = async () => (8 * SUMS * TURNS) / (await time(() => spin(TURNS, 0.5))) / 1e6;
