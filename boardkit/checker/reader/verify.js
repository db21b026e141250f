// A second reader of the bk1 format (docs/format.md), for browsers. It is written from the format
// and the conformance boards alone, and is worth having only while it borrows nothing from the
// Python reader. It covers sections 1 to 7, 9 and 10 and gives each task its status
// (docs/reference/status.md). It checks no gates and no guards, and opens no box.
//
// These modules are joined into one script for the page. So they import only by name and at the
// top, export only on declarations, share no top-level name, and use nothing of the DOM or Node.

import { toUtf8 } from "./bytes.js";
import { NoVerdict } from "./errors.js";
import { candidatesIn, realTime } from "./frames.js";
import { leafHash } from "./merkle.js";
import { Reader } from "./reader.js";
import { requireWebCrypto, Signatures } from "./signature.js";

/** @import { Candidate } from "./frames.js" */
/** @import { ShownEntry } from "./reader.js" */

/**
 * @typedef {object} Progress
 * @property {number} frames How many have been read, damaged ones included.
 * @property {number} fraction How much of the text has been read, from 0 to 1.
 *
 * @typedef {object} VerifyOptions An error that a callback throws ends the check.
 * @property {string | null} [board] The id to pin.
 * @property {string | number | Date | null} [now] The time by which leases and clocks are judged.
 * @property {number | null} [rootSize] Adds `rootAtSize` to the verdict: the log's root at this
 *   size, or null if the log is shorter.
 * @property {(progress: Progress) => void} [onProgress]
 * @property {(entry: ShownEntry) => void} [onEntry] Gets each accepted entry, in the log's order.
 *
 * @typedef {Awaited<ReturnType<typeof verify>>} Verdict
 */

// A batch is small enough for a page to draw and take input between two of them.
const BATCH_CANDIDATES = 256;
const BATCH_CHARS = 1_000_000;

const ZONED_TIME = /^(\d{4}-\d\d-\d\d)T\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)$/;

/**
 * Checks a saved board. Bad text gives findings. It rejects with `NoVerdict` if nothing can be said.
 * @param {string | ArrayBuffer | ArrayBufferView} text
 * @param {VerifyOptions} options
 */
export async function verify(text, { board, now, rootSize, onProgress, onEntry } = {}) {
  const pinned = pinnedId(board ?? null);
  const time = readerTime(now ?? Date.now());
  if (rootSize != null && !(Number.isInteger(rootSize) && rootSize >= 0)) {
    throw new NoVerdict("bad-input", "The root's size must be an integer, 0 or more.");
  }
  const decoded = decodedText(text);
  await requireWebCrypto();
  const reader = new Reader(pinned, onEntry);
  const signatures = new Signatures();
  let frames = 0;
  for (const batch of batchesOf(candidatesIn(decoded))) {
    await reader.read(await Promise.all(batch.map((one) => checkCandidate(one, signatures))));
    frames += batch.length;
    onProgress?.({ frames, fraction: batch[batch.length - 1].end / decoded.length });
    await letOthersRun();
  }
  const verdict = await reader.finish(time);
  const unproven = whatIsUnproven(pinned !== null, verdict.moves);
  return {
    ...verdict,
    ...(rootSize != null && { rootAtSize: await reader.root(rootSize) }),
    pinned: pinned !== null,
    now: new Date(time).toISOString(),
    unproven,
  };
}

/** @param {unknown} board */
function pinnedId(board) {
  if (board === null) return null;
  const id = String(board).trim().toLowerCase();
  if (/^[0-9a-f]{32}$/.test(id)) return id;
  throw new NoVerdict("bad-input", "The board's id must be 32 hex digits.");
}

/** @param {string | number | Date} now */
function readerTime(now) {
  // `Date` guesses at other strings, and reads one that has no zone as local time.
  const clear =
    typeof now !== "string" || realTime(`${ZONED_TIME.exec(now)?.[1]}T00:00:00.000Z`) !== null;
  const time = new Date(now).getTime();
  if (clear && !Number.isNaN(time)) return time;
  throw new NoVerdict("bad-input", "The time must be a real one, such as 2026-12-25T07:45:12Z.");
}

/** @param {string | ArrayBuffer | ArrayBufferView} text */
function decodedText(text) {
  // A lone surrogate has no UTF-8, so it is read as a bad byte is.
  if (typeof text === "string") return text.toWellFormed();
  if (text instanceof ArrayBuffer || ArrayBuffer.isView(text))
    return new TextDecoder().decode(text);
  throw new NoVerdict("bad-input", "The board must be given as a string or as bytes.");
}

/** @param {Iterable<Candidate>} candidates */
function* batchesOf(candidates) {
  /** @type {Candidate[]} */
  let batch = [];
  for (const candidate of candidates) {
    batch.push(candidate);
    if (batch.length === BATCH_CANDIDATES || candidate.end - batch[0].end >= BATCH_CHARS) {
      yield batch;
      batch = [];
    }
  }
  if (batch.length > 0) yield batch;
}

/**
 * @param {Candidate} candidate
 * @param {Signatures} signatures
 */
async function checkCandidate({ line, frame }, signatures) {
  if (!frame) return { line, checked: null };
  const message = toUtf8(frame.signed);
  const [hash, valid] = await Promise.all([
    leafHash(message),
    signatures.signsFrame(frame.key, frame.signature, message),
  ]);
  return { line, checked: { frame, hash, valid } };
}

/** Lets the event loop turn. A timer would do, but browsers slow timers down in a hidden tab. */
function letOthersRun() {
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(null);
  });
}

/**
 * @param {boolean} pinned
 * @param {{line: number}[]} moves
 */
function whatIsUnproven(pinned, moves) {
  return [
    "that no entries were removed from the end",
    ...(pinned ? [] : ["that this is the board you meant, since no id was pinned"]),
    ...moves.map(
      ({ line }) =>
        `that the new place holds what follows: the move on line ${line} was taken on the copy's word`,
    ),
    "gates and guards, which this reader does not check",
  ];
}
