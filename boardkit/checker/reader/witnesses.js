// Section 2: whether the head that each frame had seen agrees with the log.

import { signerOf } from "./findings.js";
import { MerkleTree } from "./merkle.js";

/** @import { Bytes } from "./bytes.js" */
/** @import { Findings, Names } from "./findings.js" */
/** @import { Frame } from "./frames.js" */

const NAMED_DISSENTERS = 20;

export class Witnesses {
  /** The largest SIZE that agrees. */
  witnessed = 0;
  tree = new MerkleTree();
  /**
   * Each key's first frame that disagrees.
   * @type {Map<string, Frame>}
   */
  #dissenters = new Map();
  #findings;

  /** @param {Findings} findings */
  constructor(findings) {
    this.#findings = findings;
  }

  /**
   * Takes the log's next frames, and says of each whether it agrees.
   * @param {{frame: Frame, hash: Bytes, index: number}[]} joined
   */
  async agreements(joined) {
    await this.tree.extend(joined.map(({ hash }) => hash));
    const possible = joined.filter(({ frame, index }) => frame.seenSize <= index);
    const sizes = [...new Set(possible.map(({ frame }) => frame.seenSize))];
    const roots = await Promise.all(sizes.map((size) => this.tree.root(size)));
    const rootBySize = new Map(sizes.map((size, at) => [size, roots[at]]));
    return joined.map(({ frame, index }) => {
      const agrees = frame.seenSize <= index && frame.seenRoot === rootBySize.get(frame.seenSize);
      if (agrees) this.witnessed = Math.max(this.witnessed, frame.seenSize);
      else if (!this.#dissenters.has(frame.key)) this.#dissenters.set(frame.key, frame);
      return agrees;
    });
  }

  /**
   * Adds the board's one `history-mismatch`, if it has one.
   * @param {Names} names
   */
  finish(names) {
    const frames = [...this.#dissenters.values()];
    if (frames.length === 0) return;
    const named = frames.slice(0, NAMED_DISSENTERS).map((frame) => signerOf(frame, names));
    if (frames.length > named.length) named.push(`${frames.length - named.length} more`);
    this.#findings.add(
      "history-mismatch",
      `${named.join(", ")} signed a history that this text does not hold: either the board or ` +
        "they lied, and other findings may be the board's doing too",
      { line: frames[0].line },
    );
  }
}
