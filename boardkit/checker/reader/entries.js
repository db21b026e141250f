// Section 3: joining the log's frames into entries, and deciding which are accepted.

import { readBody } from "./bodies.js";
import { canonicalJson, Malformed } from "./json.js";

/** @import { Findings } from "./findings.js" */
/** @import { Frame } from "./frames.js" */
/** @import { Json, JsonObject } from "./json.js" */
/** @import { Members } from "./members.js" */

/**
 * An accepted entry, whose body has the fields that its kind needs.
 * @template [Body=JsonObject]
 * @typedef {object} Entry
 * @property {Frame} frame The frame that completed it.
 * @property {number} index
 * @property {string[]} scopes
 * @property {Body} body
 * @property {string} json The body's text, as it was signed.
 * @property {string} canonical The same for equal bodies.
 */

const SCOPE_BY_KIND = new Map([
  ["grant", "admin"],
  ["post", "post"],
  ["task", "task"],
  ["claim", "work"],
  ["renew", "work"],
  ["done", "work"],
  ["fail", "work"],
  ["release", "work"],
  ["steal", "work"],
  ["resolve", "admin"],
]);

export class Entries {
  /** @type {Map<string, {first: Frame, pieces: Map<number, string>}>} */
  #sendings = new Map();
  /**
   * By key and UUID.
   * @type {Map<string, {kind: string, canonical: string}>}
   */
  #accepted = new Map();
  /**
   * The key that made each task, which may resolve it.
   * @type {Map<Json, string>}
   */
  #makers = new Map();
  #members;
  #findings;

  /**
   * @param {Members} members
   * @param {Findings} findings
   */
  constructor(members, findings) {
    this.#members = members;
    this.#findings = findings;
  }

  /**
   * Takes the log's next frame, and gives the entry that is accepted with it, if any.
   * @param {Frame} frame
   * @param {number} index
   * @param {string[]} scopes
   * @returns {Entry | null}
   */
  take(frame, index, scopes) {
    const joined = frame.parts === 1 ? frame.piece : this.#join(frame);
    if (joined === null) return null;
    const read = readBody(frame.kind, joined);
    if (read instanceof Malformed) {
      this.#findings.blame("malformed-entry", frame, `has a body that ${read.message}`);
      return null;
    }
    const { body, json } = read;
    // On a private board `sealed` differs with each sealing, so it is not compared.
    const compared = this.#members.isPrivate ? { ...body, sealed: null } : body;
    const entry = { frame, index, scopes, body, json, canonical: canonicalJson(compared) };
    if (!this.#isNew(entry) || !this.#isInScope(entry)) return null;
    this.#accepted.set(frame.key + frame.id, { kind: frame.kind, canonical: entry.canonical });
    if (frame.kind === "task" && !this.#makers.has(body.task)) {
      this.#makers.set(body.task, frame.key);
    }
    return entry;
  }

  /** Adds the findings that describe the text as it ends. */
  finish() {
    const reported = new Set();
    for (const { first, pieces } of this.#sendings.values()) {
      const identity = first.key + first.id;
      if (this.#accepted.has(identity) || reported.has(identity)) continue;
      reported.add(identity);
      this.#findings.blame("incomplete-entry", first, `has ${pieces.size} of ${first.parts} parts`);
    }
  }

  /**
   * The joined pieces, if this frame brings the last of them.
   * @param {Frame} frame
   */
  #join(frame) {
    const { key, kind, name, id, parts, at, seenSize, seenRoot } = frame;
    const identity = [key, kind, name, id, parts, at, seenSize, seenRoot].join(" ");
    const sending = this.#sendings.get(identity) ?? { first: frame, pieces: new Map() };
    this.#sendings.set(identity, sending);
    if (sending.pieces.has(frame.part)) {
      this.#findings.blame("id-conflict", frame, `brings a second, different part ${frame.part}`);
      return null;
    }
    sending.pieces.set(frame.part, frame.piece);
    if (sending.pieces.size < parts) return null;
    this.#sendings.delete(identity);
    return Array.from({ length: parts }, (_, before) => sending.pieces.get(before + 1)).join("");
  }

  /** @param {Entry} entry */
  #isNew({ frame, canonical }) {
    const earlier = this.#accepted.get(frame.key + frame.id);
    if (!earlier) return true;
    if (earlier.kind === frame.kind && earlier.canonical === canonical) {
      this.#findings.blame("retried-entry", frame, "was sent again, and counts once");
    } else {
      this.#findings.blame("id-conflict", frame, "has the id of an earlier, different entry");
    }
    return false;
  }

  /** @param {Entry} entry */
  #isInScope({ frame, scopes, body }) {
    const needed = SCOPE_BY_KIND.get(frame.kind);
    if (!needed) return true;
    const byMaker = frame.kind === "resolve" && this.#makers.get(body.task) === frame.key;
    /** @param {string[]} held */
    const suffice = (held) => held.includes(needed) || (byMaker && held.includes("task"));
    if (suffice(scopes)) return true;
    if (suffice(this.#members.scopesSeenBy(frame))) {
      this.#findings.blame("lost-scope", frame, "landed after its key lost the scope for it");
    } else {
      this.#findings.blame("out-of-scope", frame, `needs the scope "${needed}"`);
    }
    return false;
  }
}
