// The format's steps in order: frames → the log → entries → members, threads and tasks.
//
// Hashing is asynchronous, and quick only in batches. So a batch is read in two passes. The first
// decides which frames join the log and which entries are accepted, for which no root is needed.
// Then the roots are hashed side by side, and the second pass lets the entries act.

import { Entries } from "./entries.js";
import { Findings } from "./findings.js";
import { plainJson } from "./json.js";
import { Log } from "./log.js";
import { Members } from "./members.js";
import { Moves } from "./moves.js";
import { erases, Privacy } from "./privacy.js";
import { Tasks } from "./tasks.js";
import { Threads } from "./threads.js";
import { Witnesses } from "./witnesses.js";

/** @import { Bytes } from "./bytes.js" */
/** @import { Entry } from "./entries.js" */
/** @import { Frame } from "./frames.js" */
/** @import { JsonObject } from "./json.js" */
/** @import { CheckedFrame } from "./log.js" */
/** @import { GrantBody } from "./members.js" */
/** @import { TaskEntry } from "./task.js" */

/**
 * @typedef {object} ShownEntry An accepted entry, for a viewer.
 * @property {number} index
 * @property {string} kind
 * @property {string} id
 * @property {string} key
 * @property {string} name What the author calls itself.
 * @property {string} at
 * @property {number} line
 * @property {JsonObject} body An integer that a number would round is a bigint.
 * @property {string} json The body's text as it was signed, in which 1.0 has not become 1.
 * @property {boolean} effective False for a task's entry, a `move` or a private board's `erase`
 *   that took no effect, and for an `approval` that is no answer.
 */

export class Reader {
  #findings = new Findings();
  #members = new Members(this.#findings);
  #entries = new Entries(this.#members, this.#findings);
  #witnesses = new Witnesses(this.#findings);
  #threads = new Threads(this.#findings);
  #tasks = new Tasks(this.#findings);
  #moves = new Moves();
  #privacy = new Privacy(this.#members.revocations, this.#findings);
  /**
   * The frames that wait for the second pass.
   * @type {{frame: Frame, hash: Bytes, index: number, entry: Entry | null}[]}
   */
  #joined = [];
  #log;
  #onEntry;

  /**
   * @param {string | null} pinned
   * @param {(entry: ShownEntry) => void} [onEntry]
   */
  constructor(pinned, onEntry) {
    this.#log = new Log(this.#members, this.#findings, pinned);
    this.#onEntry = onEntry;
  }

  /** @param {{line: number, checked: CheckedFrame | null}[]} candidates */
  async read(candidates) {
    for (const { line, checked } of candidates) {
      if (this.#moves.skips(checked)) continue;
      if (!checked) {
        this.#findings.add("damaged-frame", "text starts like a frame, but is not one", { line });
      } else if (this.#admit(checked)?.frame.kind === "move") {
        // Whether the next frame is read at all depends on this one's agreement.
        await this.#secondPass();
      }
    }
    await this.#secondPass();
  }

  /**
   * The verdict on the text as it ends. Nothing is read after this.
   * @param {number} now
   */
  async finish(now) {
    const names = this.#members.names();
    this.#moves.finish();
    this.#log.finish(now);
    this.#witnesses.finish(names);
    this.#entries.finish();
    this.#tasks.finish(now);
    const findings = this.#findings.list(names);
    const { board, size } = this.#log;
    /** @param {string} key */
    const mayWork = (key) => this.#members.scopesHeldBy(key).includes("work");
    return {
      ok: findings.every(({ severity }) => severity !== "error"),
      board: board?.id ?? null,
      access: board?.access ?? null,
      title: board?.title ?? null,
      head: { size, root: await this.#witnesses.tree.root(size) },
      witnessed: this.#witnesses.witnessed,
      findings,
      tasks: this.#tasks.list(),
      statuses: this.#tasks.statuses(now, mayWork, this.#members.doubts()),
      threads: this.#threads.list(),
      members: this.#members.list(),
      names,
      moves: this.#moves.taken,
    };
  }

  /**
   * The root of the log's first frames, or null if it has fewer.
   * @param {number} size
   */
  async root(size) {
    return size <= this.#log.size ? this.#witnesses.tree.root(size) : null;
  }

  /** @param {CheckedFrame} checked */
  #admit(checked) {
    const place = this.#log.admit(checked);
    if (!place) return null;
    const { frame, hash } = checked;
    const entry = this.#entries.take(frame, place.index, place.scopes);
    // A grant acts at once, since it decides which of the next frames join the log.
    if (entry && frame.kind === "grant") {
      this.#members.grant(frame, entry.index, /** @type {GrantBody} */ (entry.body));
    }
    this.#joined.push({ frame, hash, index: place.index, entry });
    return entry;
  }

  async #secondPass() {
    const joined = this.#joined.splice(0);
    const agreements = await this.#witnesses.agreements(joined);
    for (const [position, { frame, index, entry }] of joined.entries()) {
      if (!entry) continue;
      if (this.#members.isPrivate) this.#privacy.take(entry, agreements[position]);
      const effective = this.#act(entry, agreements[position]);
      if (!this.#onEntry) continue;
      const { kind, id, key, name, at, line } = frame;
      const body = /** @type {JsonObject} */ (plainJson(entry.body));
      this.#onEntry({ index, kind, id, key, name, at, line, body, json: entry.json, effective });
    }
  }

  /**
   * Says whether the entry took effect.
   * @param {Entry} entry
   * @param {boolean} agrees
   */
  #act(entry, agrees) {
    const { kind } = entry.frame;
    const onTask = /** @type {TaskEntry} */ (entry);
    switch (kind) {
      case "post":
        this.#threads.post(entry);
        return true;
      case "task":
        return this.#tasks.add(onTask);
      case "done":
      case "fail":
        return this.#tasks.receipt(kind, onTask, agrees);
      case "claim":
      case "renew":
      case "release":
      case "steal":
      case "resolve":
        return this.#tasks.change(kind, onTask, agrees);
      case "approval":
        return this.#tasks.answer(entry, agrees);
      case "move":
        return this.#moves.move(entry, agrees);
      case "erase":
        return !this.#members.isPrivate || erases(entry);
      default:
        return true;
    }
  }
}
