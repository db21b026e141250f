// Section 3: who has which scopes, and whose a name is.

import { lastBelow } from "./indexes.js";

/** @import { Findings } from "./findings.js" */
/** @import { Frame } from "./frames.js" */

/**
 * @typedef {object} Grant
 * @property {number} index
 * @property {Map<string, number>} since For each scope given, the log's size from which the key
 *   has had it without a break.
 *
 * @typedef {{key: string, scopes: string[], name?: string | null}} GrantBody
 */

const ALL_SCOPES = ["post", "task", "work", "admin"];

export class Members {
  /** @type {Map<string, Grant[]>} */
  #grants = new Map();
  /**
   * By the name in lower case. Those that were granted are in the order of their grants.
   * @type {Map<string, {key: string, granted: string | null}>}
   */
  #names = new Map();
  /**
   * The name in each key's latest frame.
   * @type {Map<string, string>}
   */
  #lastUsed = new Map();
  /** @type {Set<string>} */
  #clashes = new Set();
  #findings;

  /** @param {Findings} findings */
  constructor(findings) {
    this.#findings = findings;
  }

  /**
   * @param {Frame} frame
   * @param {boolean} isPublic
   */
  open({ key, name }, isPublic) {
    this.#give(key, ALL_SCOPES, 0);
    this.#giveName(key, name);
    this.#give("*", isPublic ? ["post", "task", "work"] : [], 0);
  }

  /**
   * @param {Frame} frame
   * @param {number} index
   * @param {GrantBody} body
   */
  grant(frame, index, { key, scopes, name }) {
    const wanted = ALL_SCOPES.filter((scope) => scopes.includes(scope));
    const present = this.#latest(key);
    const stale = present !== undefined && present.index >= frame.seenSize;
    const given = stale ? wanted.filter((scope) => present.since.has(scope)) : wanted;
    if (given.length < wanted.length) {
      this.#findings.blame("stale-grant", frame, "had not seen a later grant, so it adds no scope");
    }
    this.#give(key, given, index);
    if (name && key !== "*") this.#giveName(key, name);
  }

  /**
   * The scopes that a key has at present.
   * @param {string} key
   */
  scopesHeldBy(key) {
    return [...(this.#latest(key)?.since.keys() ?? [])];
  }

  /**
   * The scopes that a frame has, if it is the next to come.
   * @param {Frame} frame
   */
  scopesOf({ key, seenSize }) {
    const since = this.#latest(key)?.since;
    return ALL_SCOPES.filter((scope) => (since?.get(scope) ?? Infinity) <= Math.max(seenSize, 1));
  }

  /**
   * The scopes that a frame's key had at the frame's SIZE.
   * @param {Frame} frame
   */
  scopesSeenBy({ key, seenSize }) {
    const size = Math.max(seenSize, 1);
    const grant = this.#lastWithin(key, size) ?? this.#lastWithin("*", size);
    return [...(grant?.since.keys() ?? [])];
  }

  /** @param {Frame} frame A frame of the log. */
  useName(frame) {
    this.#lastUsed.set(frame.key, frame.name);
    const name = frame.name.toLowerCase();
    const owner = this.#names.get(name);
    if (!owner) {
      this.#names.set(name, { key: frame.key, granted: null });
    } else if (owner.key !== frame.key && !this.#clashes.has(frame.key + name)) {
      this.#clashes.add(frame.key + name);
      const predicate = `is signed ${frame.name}, which is the name of ${owner.key.slice(0, 8)}`;
      this.#findings.blame("name-clash", frame, predicate);
    }
  }

  /** The opener, "*", and every key that a grant names. */
  list() {
    return Array.from(this.#grants.keys(), (key) => ({ key, scopes: this.scopesHeldBy(key) }));
  }

  /** Each key's one name: the latest granted that is still its own, or else the last it used. */
  names() {
    const names = Object.fromEntries(this.#lastUsed);
    for (const { key, granted } of this.#names.values()) if (granted) names[key] = granted;
    return names;
  }

  /**
   * @param {string} key
   * @param {string} name
   */
  #giveName(key, name) {
    this.#names.delete(name.toLowerCase());
    this.#names.set(name.toLowerCase(), { key, granted: name });
  }

  /**
   * @param {string} key
   * @param {string[]} scopes
   * @param {number} index
   */
  #give(key, scopes, index) {
    const before = this.#latest(key)?.since;
    const since = new Map(scopes.map((scope) => [scope, before?.get(scope) ?? index + 1]));
    const grants = this.#grants.get(key) ?? [];
    grants.push({ index, since });
    this.#grants.set(key, grants);
  }

  /** @param {string} key */
  #latest(key) {
    return (this.#grants.get(key) ?? this.#grants.get("*"))?.at(-1);
  }

  /**
   * The key's own last grant among the log's first frames.
   * @param {string} key
   * @param {number} size
   */
  #lastWithin(key, size) {
    return lastBelow(this.#grants.get(key) ?? [], size);
  }
}
