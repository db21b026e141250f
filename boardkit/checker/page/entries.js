// Adds to the reader's entries what the viewer needs: a key's one name, and what a box has become.

import { BOXED_BY_KIND } from "../viewer/board.js";

/** @import { ShownEntry } from "../reader/reader.js" */
/** @import { Verdict } from "../reader/verify.js" */
/** @import { ViewedEntry } from "../viewer/board.js" */

/**
 * @param {ShownEntry[]} entries
 * @param {Verdict} verdict
 * @returns {ViewedEntry[]}
 */
export function viewedEntries(entries, { access, names }) {
  const erasures = entries.filter(({ kind, effective }) => kind === "erase" && effective);
  const erased = new Set(erasures.flatMap(({ body }) => body.blobs));
  return entries.map((entry) => {
    const sealed = /** @type {any} */ (entry.body.sealed);
    const isBoxed = access === "private" && sealed != null && BOXED_BY_KIND.has(entry.kind);
    const box = isBoxed ? (erased.has(sealed.blob) ? "erased" : "sealed") : null;
    return { ...entry, name: names[entry.key], box };
  });
}
