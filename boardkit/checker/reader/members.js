// Section 3: who has which scopes, and whose a name is.

import { integerIn } from "./bodies.js";
import { lastBelow } from "./indexes.js";

/** @import { Findings } from "./findings.js" */
/** @import { Frame } from "./frames.js" */
/** @import { Json } from "./json.js" */

/**
 * @typedef {object} Grant
 * @property {number} index
 * @property {Map<string, number>} since For each scope given, the log's size from which the key
 *   has had it without a break.
 *
 * @typedef {{key: string, scopes: string[], name?: string | null, doubt_from?: Json}} GrantBody
 */

const USUAL_SCOPES = ["post", "task", "work", "admin"];

export class Members {
  isPrivate = false;
  /**
   * The grants that left a key with no scope.
   * @type {{index: number}[]}
   */
  revocations = [];
  /** The scopes that count on this board. */
  #scopes = USUAL_SCOPES;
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
  /**
   * Each key's lowest `doubt_from` (section 7).
   * @type {Map<string, number>}
   */
  #doubts = new Map();
  /**
   * Every grant in the log's order, with the grant that was in force for its author. Those of the
   * `open` have no author.
   * @type {{grant: Grant, to: string, author: string | null, under: Grant | undefined}[]}
   */
  #history = [];
  #findings;

  /** @param {Findings} findings */
  constructor(findings) {
    this.#findings = findings;
  }

  /**
   * @param {Frame} frame
   * @param {string} access
   */
  open({ key, name }, access) {
    this.isPrivate = access === "private";
    if (this.isPrivate) this.#scopes = [...USUAL_SCOPES, "read"];
    this.#give(key, this.#scopes, 0);
    this.#giveName(key, name);
    this.#give("*", access === "public" ? ["post", "task", "work"] : [], 0);
  }

  /**
   * @param {Frame} frame
   * @param {number} index
   * @param {GrantBody} body
   */
  grant(frame, index, { key, scopes, name, doubt_from }) {
    const possible = this.isPrivate && key === "*" ? [] : this.#scopes;
    const wanted = possible.filter((scope) => scopes.includes(scope));
    const present = this.#latest(key);
    const stale = present !== undefined && present.index >= frame.seenSize;
    const given = stale ? wanted.filter((scope) => present.since.has(scope)) : wanted;
    if (given.length < wanted.length) {
      this.#findings.blame("stale-grant", frame, "had not seen a later grant, so it adds no scope");
    }
    this.#give(key, given, index, frame.key);
    if (key === "*") return;
    if (given.length === 0) this.revocations.push({ index });
    if (name) this.#giveName(key, name);
    if (integerIn(0)(doubt_from)) {
      this.#doubts.set(key, Math.min(Number(doubt_from), this.#doubts.get(key) ?? Infinity));
    }
  }

  /**
   * Makes the test of whether an entry is in doubt (verify.md, "Stolen keys"). A `doubt_from`
   * reaches back, so the test holds only until the next grant.
   * @returns {(entry: {key: string, index: number}) => boolean}
   */
  doubts() {
    /** @type {Map<string, Grant>} */
    const rightful = new Map();
    /**
     * The void grants that give more than was rightful.
     * @type {Set<Grant | undefined>}
     */
    const lettingIn = new Set();
    /** @type {(key: string, index: number, under: Grant | undefined) => boolean} */
    const inDoubt = (key, index, under) =>
      index >= (this.#doubts.get(key) ?? Infinity) || lettingIn.has(under);
    for (const { grant, to, author, under } of this.#history) {
      if (author && inDoubt(author, grant.index, under)) {
        const due = (rightful.get(to) ?? rightful.get("*"))?.since;
        if ([...grant.since.keys()].some((scope) => !due?.has(scope))) lettingIn.add(grant);
      } else {
        rightful.set(to, grant);
      }
    }
    return ({ key, index }) => inDoubt(key, index, this.#inForce(key, index));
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
    return this.#scopes.filter((scope) => (since?.get(scope) ?? Infinity) <= Math.max(seenSize, 1));
  }

  /**
   * The scopes that a frame's key had at the frame's SIZE.
   * @param {Frame} frame
   */
  scopesSeenBy({ key, seenSize }) {
    return [...(this.#inForce(key, Math.max(seenSize, 1))?.since.keys() ?? [])];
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
    return Array.from(this.#grants.keys(), (key) => ({
      key,
      scopes: this.scopesHeldBy(key),
      doubtFrom: this.#doubts.get(key) ?? null,
    }));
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
   * @param {string | null} author
   */
  #give(key, scopes, index, author = null) {
    const before = this.#latest(key)?.since;
    const since = new Map(scopes.map((scope) => [scope, before?.get(scope) ?? index + 1]));
    const grants = this.#grants.get(key) ?? [];
    const grant = { index, since };
    this.#history.push({
      grant,
      to: key,
      author,
      under: author ? this.#latest(author) : undefined,
    });
    grants.push(grant);
    this.#grants.set(key, grants);
  }

  /** @param {string} key */
  #latest(key) {
    return (this.#grants.get(key) ?? this.#grants.get("*"))?.at(-1);
  }

  /**
   * The grant in force for a key after the log's first frames: its own, or else that to "*".
   * @param {string} key
   * @param {number} size
   */
  #inForce(key, size) {
    const own = lastBelow(this.#grants.get(key) ?? [], size);
    return own ?? lastBelow(this.#grants.get("*") ?? [], size);
  }
}
