// Sections 5 and 7: one task, and the table of what takes effect on it.

import { isHex64, isLabel, isUuid, itemsIn } from "./bodies.js";
import { realTime } from "./frames.js";
import { lastBelow } from "./indexes.js";
import { describesLock } from "./locks.js";

/** @import { Entry } from "./entries.js" */
/** @import { Json } from "./json.js" */

/**
 * The fields of the entries that name a task. Each kind has only its own checked.
 * @typedef {object} TaskFields
 * @property {string} task
 * @property {string | null} [safety]
 * @property {string | null} [for]
 * @property {string[] | null} [after]
 * @property {string[] | null} [needs]
 * @property {bigint | null} [max_attempts]
 * @property {bigint | null} [cooldown]
 * @property {Json} [approvers]
 * @property {bigint} [attempt]
 * @property {bigint} [lease]
 * @property {string | null} [claim]
 * @property {Json} [checkpoint]
 * @property {boolean | null} [final]
 * @property {string | null} [to]
 * @property {string} [from]
 * @property {string} [outcome]
 * @property {Json} [despite]
 * @property {Json} [not_before]
 * @property {Json} [wakes_on]
 * @property {Json} [result]
 * @property {Json} [result_error]
 * @property {Json} [elsewhere]
 * @property {Json} [unsure]
 *
 * @typedef {Entry<TaskFields>} TaskEntry
 *
 * @typedef {object} WinningClaim
 * @property {number} lease In milliseconds.
 * @property {boolean} approved Whether the task was approved before it won.
 * @property {boolean | null} endedSurely Null while it has no ending.
 */

export class Task {
  /** @type {"queued" | "running" | "done" | "failed" | "cancelled"} */
  state = "queued";
  attempt = 0;
  tries = 0;
  until = 0;
  /** @type {Json} */
  checkpoint = null;
  /** @type {WinningClaim | null} */
  latestClaim = null;
  /**
   * The answer that approved or denied it.
   * @type {{approved: boolean, key: string, index: number} | null}
   */
  decision = null;
  /**
   * The requeue that last asked again.
   * @type {{key: string, index: number} | null}
   */
  askedAgain = null;
  /** @type {{until: number | null, labels: string[], seenSize: number} | null} */
  parking = null;
  /**
   * The index of the latest claimed `done` that left it undone, until a requeue has seen that.
   * @type {number | null}
   */
  lateDone = null;
  ranAgainInDoubt = false;
  /**
   * The claims that won and were not released, by key and UUID.
   * @type {Map<string, WinningClaim>}
   */
  #claims = new Map();
  /**
   * Each change of holder.
   * @type {{index: number, key: string | null}[]}
   */
  #holders = [];
  #stolenAt = -Infinity;
  #cancelIndex = -1;
  // How many of `after` are known to be done. A done task stays done, so none is looked at twice.
  #afterDone = 0;

  /**
   * @param {TaskEntry} entry
   * @param {Task | null} stepOf
   */
  constructor(entry, stepOf) {
    const { index, body, canonical } = entry;
    this.label = body.task;
    /** @type {Task | null} */
    this.stepOf = stepOf;
    this.madeIndex = index;
    this.newsIndex = index;
    this.lastEffect = entry;
    this.canonical = canonical;
    this.movable = (body.safety ?? "once") !== "once";
    this.assignee = body.for ?? null;
    this.after = body.after ?? [];
    this.needs = body.needs ?? [];
    this.isLock = describesLock(body);
    this.notBefore = timeIn(body.not_before);
    // The need alone lifts the limit, even from a task that is no lock.
    const unlimited = this.needs.includes("boardkit-lock");
    this.maxAttempts = unlimited ? Infinity : Number(body.max_attempts ?? 3);
    this.cooldown = Number(body.cooldown ?? 30) * 1000;
    // A field of the wrong form leaves nobody who can approve.
    this.approvers = body.approvers == null ? null : new Set(itemsIn(body.approvers, isHex64));
  }

  /** Whether a takeover or a retry may follow the present try. */
  get mayRunAgain() {
    return this.movable && this.tries < this.maxAttempts;
  }

  /** @returns {boolean} */
  get isNotNeeded() {
    const parent = this.stepOf;
    if (!parent || this.state !== "queued") return false;
    return parent.state === "done" || parent.state === "cancelled" || parent.isNotNeeded;
  }

  /** The index of the entry that holds its result, if one does. */
  get resultIndex() {
    if (this.state !== "done") return this.lateDone;
    const { frame, index, body } = this.lastEffect;
    // A `resolve` that brings no result leaves that of a late `done`.
    return frame.kind === "resolve" && body.result == null ? (this.lateDone ?? index) : index;
  }

  /**
   * The labels in `after` that are missing, failed, cancelled, or denied and still queued.
   * @param {(label: string) => Task | undefined} taskOf
   */
  blockers(taskOf) {
    return this.after.filter((label) => {
      const earlier = taskOf(label);
      if (!earlier || earlier.state === "failed" || earlier.state === "cancelled") return true;
      return earlier.state === "queued" && earlier.decision?.approved === false;
    });
  }

  /**
   * The holder's key after the log's first frames, if the task was running then.
   * @param {number} size
   */
  holderAt(size) {
    return lastBelow(this.#holders, size)?.key ?? null;
  }

  /**
   * The claim under which an entry is claimed, if it is.
   * @param {TaskEntry} entry
   */
  claimOf({ frame, body }) {
    return this.#claims.get(frame.key + body.claim);
  }

  /**
   * The running claim, if the entry is the holder's.
   * @param {TaskEntry} entry
   */
  heldClaim(entry) {
    const held = this.state === "running" && this.claimOf(entry) === this.latestClaim;
    return held ? this.latestClaim : null;
  }

  /**
   * Whether a steal meets every condition but the cooldown.
   * @param {TaskEntry} entry
   */
  isStealableBy({ frame, body }) {
    const fromOther = body.from === this.assignee && body.from !== frame.key;
    return this.state === "queued" && this.movable && fromOther;
  }

  /**
   * Keeps what a status needs to know of an entry that took effect.
   * @param {TaskEntry} entry
   * @param {boolean} agrees
   */
  noteEffect(entry, agrees) {
    const { frame, index, body } = entry;
    this.lastEffect = entry;
    if (frame.kind === "renew" || frame.kind === "steal") return;
    this.#holders.push({ index, key: frame.kind === "claim" ? frame.key : null });
    const released = frame.kind === "release";
    const retried = frame.kind === "fail" && this.state === "queued";
    this.parking = released || retried ? parkingBy(entry) : null;
    // A `fail` is news even if it parks.
    if (frame.kind !== "claim" && !(released && this.parking)) this.newsIndex = index;
    if (frame.kind !== "resolve" || body.outcome !== "requeue") return;
    if (agrees && frame.seenSize > (this.lateDone ?? Infinity)) this.lateDone = null;
    if (!this.movable && itemsIn(body.despite, isUuid).length) this.ranAgainInDoubt = true;
  }

  /**
   * Keeps what a status needs to know of a claimed receipt, whether or not it took effect.
   * @param {TaskEntry} entry
   * @param {WinningClaim} claim
   * @param {boolean} effective
   */
  noteReceipt({ frame, index, body }, claim, effective) {
    const doubtful = body.unsure === true || itemsIn(body.elsewhere, isUuid).length > 0;
    if (effective || claim.endedSurely === null)
      claim.endedSurely = frame.kind === "done" || !doubtful;
    if (frame.kind === "done" && this.state !== "done") this.lateDone = index;
  }

  // Each method below is a row of the table, and says whether the entry took effect.

  /**
   * @param {TaskEntry} entry
   * @param {(label: string) => boolean} isDone
   */
  claim({ frame, body }, isDone) {
    while (this.#afterDone < this.after.length && isDone(this.after[this.#afterDone])) {
      this.#afterDone++;
    }
    const ready = this.state === "queued" && this.#afterDone === this.after.length;
    const free = ready && (this.assignee === null || this.assignee === frame.key);
    const takeover = this.state === "running" && this.mayRunAgain && frame.time >= this.until;
    if (Number(body.attempt) !== this.attempt + 1 || !(free || takeover)) return false;
    const lease = Number(body.lease) * 1000;
    if (!this.movable && this.latestClaim && !this.latestClaim.endedSurely) {
      this.ranAgainInDoubt = true;
    }
    this.latestClaim = { lease, approved: this.decision?.approved ?? false, endedSurely: null };
    this.#claims.set(frame.key + frame.id, this.latestClaim);
    this.state = "running";
    this.attempt++;
    this.tries++;
    this.assignee = null;
    this.until = frame.time + lease;
    return true;
  }

  /** @param {TaskEntry} entry */
  renew(entry) {
    const claim = this.heldClaim(entry);
    if (!claim) return false;
    this.until = Math.max(this.until, entry.frame.time + claim.lease);
    this.checkpoint = entry.body.checkpoint ?? this.checkpoint;
    return true;
  }

  /** @param {TaskEntry} entry */
  done(entry) {
    if (this.claimOf(entry) !== this.latestClaim) return false;
    if (this.state === "done" || this.state === "cancelled") return false;
    this.state = "done";
    return true;
  }

  /** @param {TaskEntry} entry */
  fail(entry) {
    if (!this.heldClaim(entry)) return false;
    this.state = this.mayRunAgain && !entry.body.final ? "queued" : "failed";
    return true;
  }

  /** @param {TaskEntry} entry */
  release(entry) {
    const claim = this.heldClaim(entry);
    if (!claim) return false;
    claim.endedSurely = true;
    this.#claims.delete(entry.frame.key + entry.body.claim);
    this.state = "queued";
    this.assignee = entry.body.to ?? null;
    this.tries--;
    this.checkpoint = entry.body.checkpoint ?? this.checkpoint;
    return true;
  }

  /** @param {TaskEntry} entry */
  steal(entry) {
    const { key, time } = entry.frame;
    if (!this.isStealableBy(entry) || time < this.#stolenAt + this.cooldown) return false;
    this.assignee = key;
    this.#stolenAt = time;
    return true;
  }

  /** @param {TaskEntry} entry */
  resolve({ frame, index, body, scopes }) {
    if (Number(body.attempt) !== this.attempt || this.state === "done") return false;
    if (this.state === "cancelled" && frame.seenSize <= this.#cancelIndex) return false;
    if (body.outcome === "done") {
      if (this.attempt === 0) return false;
      this.state = "done";
    } else if (body.outcome === "cancel") {
      this.state = "cancelled";
      this.#cancelIndex = index;
    } else {
      this.state = "queued";
      this.assignee = body.to ?? null;
      this.tries = 0;
      this.#stolenAt = -Infinity;
      const asked = scopes.includes("admin") ? itemsIn(body.approvers, isHex64) : [];
      if (asked.length && this.approvers && this.decision?.approved !== false) {
        this.approvers = new Set(asked);
        this.decision = null;
        this.askedAgain = { key: frame.key, index };
      }
    }
    return true;
  }
}

/** @param {Json | undefined} field */
function timeIn(field) {
  return typeof field === "string" && field.length === 24 ? realTime(field) : null;
}

/** @param {TaskEntry} entry A `release`, or a `fail`, on which `wakes_on` means nothing. */
function parkingBy({ frame, body }) {
  const until = timeIn(body.not_before);
  const labels = frame.kind === "release" ? itemsIn(body.wakes_on, isLabel) : [];
  return until === null && !labels.length ? null : { until, labels, seenSize: frame.seenSize };
}
