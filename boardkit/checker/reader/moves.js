// Section 9: following a board's moves within one text.

import { isHex64, readBody } from "./bodies.js";
import { toHex } from "./bytes.js";
import { NoVerdict } from "./errors.js";
import { Malformed } from "./json.js";

/** @import { Entry } from "./entries.js" */
/** @import { CheckedFrame } from "./log.js" */

/** @typedef {{index: number, line: number, to: string, marker: string}} Move */

const FOLLOWED_MOVES = 1000;

export class Moves {
  /** @type {Move[]} */
  taken = [];
  /**
   * The move whose marker is being looked for.
   * @type {Move | null}
   */
  #underWay = null;
  #sawFrame = false;

  /**
   * Whether the next candidate is passed over: a move's marker, or what comes before it.
   * @param {CheckedFrame | null} checked Null for a damaged one.
   */
  skips(checked) {
    if (checked && !this.#sawFrame) {
      this.#sawFrame = true;
      refuseMarkerAtStart(checked);
    }
    if (!this.#underWay) return false;
    if (checked && toHex(checked.hash) === this.#underWay.marker) this.#underWay = null;
    return true;
  }

  /**
   * Says whether a `move` takes effect.
   * @param {Entry} entry
   * @param {boolean} agrees
   */
  move({ frame, index, scopes, body: { to, marker } }, agrees) {
    if (typeof to !== "string" || !isHex64(marker) || !scopes.includes("admin")) return false;
    if (!agrees || frame.seenSize <= (this.taken.at(-1)?.index ?? -1)) return false;
    if (this.taken.length === FOLLOWED_MOVES) {
      throw new NoVerdict("too-many-moves", `The board moves over ${FOLLOWED_MOVES} times.`);
    }
    this.#underWay = { index, line: frame.line, to, marker: String(marker) };
    this.taken.push(this.#underWay);
    return true;
  }

  finish() {
    if (!this.#underWay) return;
    throw new NoVerdict(
      "marker-missing",
      `The board moves to another place on line ${this.#underWay.line}, and this text does not ` +
        "hold that place. `boardkit snapshot` saves every place in one file.",
    );
  }
}

/** @param {CheckedFrame} checked */
function refuseMarkerAtStart({ frame }) {
  if (frame.kind !== "arrive" || frame.parts !== 1) return;
  const read = readBody(frame.kind, frame.piece);
  if (read instanceof Malformed || typeof read.body.from !== "string") return;
  throw new NoVerdict(
    "starts-at-marker",
    "This text continues a board that began in another place, so it cannot be checked alone. " +
      "`boardkit snapshot` saves every place in one file.",
  );
}
