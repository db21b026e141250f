// Holds a board to a checkpoint, which is the only way to see that its end was cut off.

import { toHex, toUtf8 } from "../reader/bytes.js";
import { NoVerdict } from "../reader/errors.js";
import { candidatesIn } from "../reader/frames.js";
import { Signatures } from "../reader/signature.js";
import { verify } from "../reader/verify.js";
import { bytesOf, counted } from "../viewer/dom.js";
import { refusal } from "./sources.js";

/** @import { Verdict, VerifyOptions } from "../reader/verify.js" */

/** @typedef {{board: string, size: number, root: string, keys: string[]}} HeldHead */

const CHECKPOINT_TEXT =
  /^boardkit\/([0-9a-f]{32})\n([1-9]\d{0,18})\n([A-Za-z0-9+/]{43}=)\n(?:.+\n)*/;
const CHECKPOINT_SIGNATURE = /^— boardkit\/key\/([0-9a-f]{64}) ([A-Za-z0-9+/]{91}=)$/gm;
const KEY_ID_DIGITS = 8;

/** @param {string} base64 */
const hexOf = (base64) => toHex(bytesOf(base64));

/**
 * Editors add and drop white space at the ends of lines, where a checkpoint has none.
 * @param {string} saved
 * @returns {Promise<HeldHead>}
 */
export async function readCheckpoint(saved) {
  const lines = saved.trim().split("\n");
  const whole = lines.map((line) => `${line.trim()}\n`).join("");
  const [text, board, size, root] = CHECKPOINT_TEXT.exec(whole) ?? [];
  if (!text) throw refusal("That is not a checkpoint, such as `boardkit checkpoint` writes.");
  const keys = [];
  for (const [, key, signature] of whole.matchAll(CHECKPOINT_SIGNATURE)) {
    if (!(await new Signatures().signs(key, hexOf(signature).slice(KEY_ID_DIGITS), toUtf8(text)))) {
      throw refusal(`The checkpoint is not what ${key.slice(0, 8)} signed: it was changed.`);
    }
    keys.push(key);
  }
  return { board, size: Number(size), root: hexOf(root), keys };
}

/**
 * Why the board does not extend the checkpoint, or null if it does.
 * @param {HeldHead} held
 * @param {Verdict} verdict
 * @param {string} text
 * @param {VerifyOptions["onProgress"]} onProgress
 */
export async function differenceFrom(held, verdict, text, onProgress) {
  const { board, head } = verdict;
  if (held.board !== board) return `the checkpoint is of the board ${held.board}, and this is not`;
  if (head.size < held.size) {
    const sizes = `${counted(held.size, "frame")}, and this board has ${head.size}`;
    return `the checkpoint has ${sizes}: it was cut short or changed`;
  }
  const root =
    head.size === held.size ? head.root : await rootAt(held.size, verdict, text, onProgress);
  return root === held.root ? null : "the checkpoint is of another history of this board";
}

/**
 * The reader gives only a text's last root, so this looks for the start of the text whose log has
 * that size. If every candidate joined the log, the first try finds it.
 * @param {number} size
 * @param {Verdict} verdict On the whole text.
 * @param {string} text
 * @param {VerifyOptions["onProgress"]} onProgress
 */
async function rootAt(size, { board, head }, text, onProgress) {
  const ends = Array.from(candidatesIn(text), ({ end }) => end);
  for (let [fewest, most] = [size, size + ends.length - head.size]; fewest <= most; ) {
    const count = (fewest + most) >> 1;
    // Between a `move` and its marker there is no verdict, and that entry is the log's last frame.
    let last = 0;
    /** @param {{index: number}} entry */
    const onEntry = (entry) => {
      last = entry.index;
    };
    const options = { board, onProgress, onEntry };
    const start = await verify(text.slice(0, ends[count - 1]), options).catch((error) => {
      if (!(error instanceof NoVerdict)) throw error;
    });
    if (start?.head.size === size) return start.head.root;
    if (start ? start.head.size < size : last < size) fewest = count + 1;
    else most = count - 1;
  }
  return null;
}
