// Holds a board to a checkpoint, which is the only way to see that its end was cut off.

import { toHex, toUtf8 } from "../reader/bytes.js";
import { Signatures } from "../reader/signature.js";
import { bytesOf, counted } from "../viewer/dom.js";
import { refusal } from "./sources.js";

/** @import { Verdict } from "../reader/verify.js" */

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
 * @param {Verdict} verdict With the root at the checkpoint's size.
 */
export function differenceFrom(held, { board, head, rootAtSize }) {
  if (held.board !== board) return `the checkpoint is of the board ${held.board}, and this is not`;
  if (head.size < held.size) {
    const sizes = `${counted(held.size, "frame")}, and this board has ${head.size}`;
    return `the checkpoint has ${sizes}: it was cut short or changed`;
  }
  return rootAtSize === held.root ? null : "the checkpoint is of another history of this board";
}
