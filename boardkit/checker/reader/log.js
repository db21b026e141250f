// Section 2: which frames join the log.

import { readBody } from "./bodies.js";
import { toHex } from "./bytes.js";
import { Malformed } from "./json.js";

/** @import { Bytes } from "./bytes.js" */
/** @import { Findings } from "./findings.js" */
/** @import { Frame } from "./frames.js" */
/** @import { Members } from "./members.js" */

/**
 * @typedef {object} CheckedFrame
 * @property {Frame} frame
 * @property {Bytes} hash
 * @property {boolean} valid Whether its signature is.
 */

const NO_BOARD_YET = "0".repeat(32);
const CLOCK_LEAD_MILLISECONDS = 5 * 60 * 1000;

export class Log {
  size = 0;
  /** @type {{id: string, access: string, title: string | null} | null} */
  board = null;
  /** @type {Set<string>} */
  #hashes = new Set();
  /**
   * The frame that each key dated latest.
   * @type {Map<string, Frame>}
   */
  #latestDated = new Map();
  #members;
  #findings;
  #pinned;

  /**
   * @param {Members} members
   * @param {Findings} findings
   * @param {string | null} pinned
   */
  constructor(members, findings, pinned) {
    this.#members = members;
    this.#findings = findings;
    this.#pinned = pinned;
  }

  /**
   * Applies the rules in the format's order, and says where the frame joined, if it did.
   * @param {CheckedFrame} checked
   */
  admit({ frame, hash, valid }) {
    if (!valid) {
      const message = "a frame's signature is not valid; the key that it names is not to blame";
      this.#findings.add("bad-signature", message, { line: frame.line });
      return null;
    }
    const hex = toHex(hash);
    if (this.#hashes.has(hex)) {
      this.#findings.blame("replayed-frame", frame, "is in the text again, and counts once");
      return null;
    }
    if (frame.kind === "open") {
      if (!this.#open(frame, hex.slice(0, 32))) {
        this.#findings.blame("extra-open", frame, "did not open the board");
        return null;
      }
    } else if (frame.board !== this.board?.id) {
      const why = this.board ? "is for another board" : "came while no board was open";
      this.#findings.blame("foreign-frame", frame, why);
      return null;
    }
    const scopes = this.#members.scopesOf(frame);
    if (scopes.length === 0) {
      this.#refuseUnscoped(frame);
      return null;
    }
    this.#hashes.add(hex);
    this.#members.useName(frame);
    if (frame.time > (this.#latestDated.get(frame.key)?.time ?? -1)) {
      this.#latestDated.set(frame.key, frame);
    }
    return { index: this.size++, scopes };
  }

  /**
   * Adds the findings that describe the text as it ends.
   * @param {number} now
   */
  finish(now) {
    for (const frame of this.#latestDated.values()) {
      if (frame.time - now <= CLOCK_LEAD_MILLISECONDS) continue;
      this.#findings.blame("future-time", frame, `is dated ${frame.at}, which is still to come`);
    }
    if (this.board) return;
    const wanted = this.#pinned ? `the pinned board ${this.#pinned}` : "a board";
    this.#findings.add("no-board", `nothing in the text opens ${wanted}`);
  }

  /**
   * @param {Frame} frame
   * @param {string} id
   */
  #open(frame, id) {
    if (this.board || frame.board !== NO_BOARD_YET || frame.parts !== 1) return false;
    const read = readBody("open", frame.piece);
    if (read instanceof Malformed || (this.#pinned !== null && this.#pinned !== id)) return false;
    const { body } = read;
    const title = typeof body.title === "string" ? body.title : null;
    this.board = { id, access: String(body.access), title };
    this.#members.open(frame, this.board.access);
    return true;
  }

  /** @param {Frame} frame */
  #refuseUnscoped(frame) {
    if (this.#members.scopesSeenBy(frame).length > 0) {
      this.#findings.blame("lost-scope", frame, "landed after its key lost its scopes");
    } else {
      this.#findings.blame("outsider", frame, "comes from a key with no scope");
    }
  }
}
