// Section 10: what anyone can check on a private board. No box is opened.

import { isHex64, itemsIn } from "./bodies.js";
import { lastBelow } from "./indexes.js";
import { isJsonObject } from "./json.js";

/** @import { Entry } from "./entries.js" */
/** @import { Findings } from "./findings.js" */

const ENDING_FIELDS = ["result", "error", "error_types", "reason"];
const PRIVATE_FIELDS_BY_KIND = new Map([
  ["post", ["text", "data", "file"]],
  ["task", ["input"]],
  ["renew", ["checkpoint"]],
  ["release", ["checkpoint"]],
  ["done", ENDING_FIELDS],
  ["fail", ENDING_FIELDS],
  ["resolve", ENDING_FIELDS],
  ["approval", ["reason"]],
]);

/**
 * Whether an `erase` takes effect.
 * @param {Entry} entry
 */
export const erases = ({ scopes, body: { blobs, reason } }) =>
  scopes.includes("admin") && itemsIn(blobs, isHex64).length > 0 && typeof reason === "string";

export class Privacy {
  /**
   * By id: the entry that made each secret.
   * @type {Map<string, {index: number, seenSize: number, agrees: boolean}>}
   */
  #makings = new Map();
  #revocations;
  #findings;

  /**
   * @param {{index: number}[]} revocations It may already hold later ones than the entry at hand.
   * @param {Findings} findings
   */
  constructor(revocations, findings) {
    this.#revocations = revocations;
    this.#findings = findings;
  }

  /**
   * Takes each accepted entry of a private board, in the log's order.
   * @param {Entry} entry
   * @param {boolean} agrees
   */
  take(entry, agrees) {
    this.#checkFields(entry);
    this.#checkSecret(entry);
    const { frame, index, body } = entry;
    if (frame.kind !== "secret" || !isHex64(body.secret) || !isJsonObject(body.for)) return;
    const id = String(body.secret);
    if (!this.#makings.has(id)) this.#makings.set(id, { index, seenSize: frame.seenSize, agrees });
  }

  /** @param {Entry} entry */
  #checkFields({ frame, body }) {
    const fields = frame.kind.startsWith("x-")
      ? Object.keys(body).filter((field) => field !== "sealed")
      : PRIVATE_FIELDS_BY_KIND.get(frame.kind);
    if (fields?.some((field) => body[field] != null)) {
      this.#findings.blame("unsealed-entry", frame, "has a private field that anyone can read");
    }
  }

  /** @param {Entry} entry */
  #checkSecret({ frame, index, body: { sealed } }) {
    if (!isJsonObject(sealed) || typeof sealed.secret !== "string") return;
    const making = this.#makings.get(sealed.secret);
    if (!making) {
      this.#findings.blame("retired-secret", frame, "is sealed under a secret that nobody made");
      return;
    }
    // A false SIZE may reach past the entry, but later text never changes what an entry did.
    const seenSize = Math.min(frame.seenSize, index);
    const revoked = (lastBelow(this.#revocations, seenSize)?.index ?? -1) >= making.seenSize;
    const retired = revoked || (!making.agrees && making.index < seenSize);
    if (retired) this.#findings.blame("retired-secret", frame, "is sealed under a retired secret");
  }
}
