// The boxes of a private board. The viewer opens none, and shows one word in place of each.

/** @import { ViewedEntry } from "./board.js" */

/**
 * What a box of each kind stands for. Only a member can tell which of these it really holds.
 * @type {Record<string, string | undefined>}
 */
export const BOXED_BY_KIND = {
  task: "input",
  renew: "checkpoint",
  release: "checkpoint",
  done: "result",
  fail: "error",
  resolve: "reason or result",
  approval: "reason",
};

/**
 * Moves each `sealed` out of its body, and leaves its word in the entry's `box`.
 * @param {ViewedEntry[]} entries Of a private board.
 * @param {(sealed: any) => boolean} isErased
 */
export function markBoxes(entries, isErased) {
  for (const entry of entries) {
    const { sealed, ...body } = entry.body;
    if (sealed != null) Object.assign(entry, { body, box: isErased(sealed) ? "erased" : "sealed" });
  }
}

/**
 * Makes the test of whether an admin erased the blob that a `sealed` names.
 * @param {ViewedEntry[]} entries As the reader gives them.
 * @returns {(sealed: any) => boolean}
 */
export function erasuresIn(entries) {
  const erasures = entries.filter(({ kind, effective }) => kind === "erase" && effective);
  const blobs = new Set(erasures.flatMap(({ body }) => body.blobs));
  return (sealed) => blobs.has(sealed.blob);
}
