// Sections 5 to 7: the board's tasks, and the findings on entries that name one.

import { plainJson } from "./json.js";
import { statusOf } from "./status.js";
import { Task } from "./task.js";

/** @import { Entry } from "./entries.js" */
/** @import { FindingCode, Findings } from "./findings.js" */
/** @import { Json } from "./json.js" */
/** @import { Runs, Surroundings } from "./status.js" */
/** @import { TaskEntry, WinningClaim } from "./task.js" */

export class Tasks {
  /** @type {Map<Json, Task>} */
  #tasks = new Map();
  /**
   * For each label that has a `done`, the claims of its `done` entries; or null, once one of them
   * had no claim of its own.
   * @type {Map<string, Set<WinningClaim> | null>}
   */
  #doneUnder = new Map();
  /**
   * Kept apart from the findings, of which only so many are listed.
   * @type {Map<string, Runs>}
   */
  #runs = new Map();
  /** @param {string} label */
  #taskOf = (label) => this.#tasks.get(label);
  #findings;

  /** @param {Findings} findings */
  constructor(findings) {
    this.#findings = findings;
  }

  /**
   * A `task` entry. Like the three methods after it, it says whether the entry took effect.
   * @param {TaskEntry} entry
   */
  add(entry) {
    const existing = this.#tasks.get(entry.body.task);
    if (!existing) {
      this.#tasks.set(entry.body.task, new Task(entry, this.#callerOf(entry)));
    } else if (existing.canonical !== entry.canonical) {
      this.#blame("task-conflict", entry, "differs from the first with its label, which stands");
    }
    return !existing;
  }

  /**
   * @param {"done" | "fail"} kind
   * @param {TaskEntry} entry
   * @param {boolean} agrees
   */
  receipt(kind, entry, agrees) {
    const task = this.#tasks.get(entry.body.task);
    const claim = task?.claimOf(entry);
    if (!claim) this.#blame("unclaimed-execution", entry, "is under no claim that won the task");
    const again = kind === "done" && this.#countDone(entry, claim);
    if (!task || !claim) return false;
    if (!again && !task.heldClaim(entry)) {
      this.#blame("late-receipt", entry, "came after the task had moved on");
    }
    if (task.approvers && !claim.approved) {
      this.#blame("unapproved-execution", entry, "is under a claim that won with no approval");
    }
    const effective = task[kind](entry);
    task.noteReceipt(entry, claim, effective);
    if (effective) task.noteEffect(entry, agrees);
    return effective;
  }

  /**
   * @param {"claim" | "renew" | "release" | "steal" | "resolve"} kind
   * @param {TaskEntry} entry
   * @param {boolean} agrees
   */
  change(kind, entry, agrees) {
    const task = this.#tasks.get(entry.body.task);
    if (task?.[kind](entry, (label) => this.#tasks.get(label)?.state === "done")) {
      task.noteEffect(entry, agrees);
      if (kind === "resolve") this.#noteResolve(task, entry);
      return true;
    }
    const lostRace = task && !(agrees && entry.frame.seenSize > task.lastEffect.index);
    // Section 8 has this exception. It needs no guard to be read, so it is kept here too.
    const excused = kind === "resolve" && Array.isArray(entry.body.despite);
    if (!lostRace && !excused) this.#blameVoid(task, entry);
    return false;
  }

  /**
   * An `approval` takes effect if it is an answer, whether or not that decides the task.
   * @param {Entry} entry
   * @param {boolean} agrees
   */
  answer({ frame, index, body }, agrees) {
    const task = this.#tasks.get(body.task);
    if (!task || typeof body.approved !== "boolean") return false;
    if (!agrees || frame.seenSize <= task.madeIndex) return false;
    if (task.approvers?.has(frame.key) && frame.seenSize > (task.askedAgain?.index ?? -1)) {
      task.decision ??= { approved: body.approved, key: frame.key, index };
    }
    task.newsIndex = index;
    return true;
  }

  /**
   * Adds the findings that describe the text as it ends.
   * @param {number} now
   */
  finish(now) {
    for (const task of this.#tasks.values()) {
      if (task.state === "queued" && task.blockers(this.#taskOf).length) {
        const message = "the task waits for one that is missing, failed, cancelled or denied";
        const { line } = task.lastEffect.frame;
        this.#findings.add("blocked", message, { line, task: task.label });
      }
      if (task.state === "running" && task.until <= now && !task.mayRunAgain) {
        const predicate = "gave a lease that has run out, and nobody may take the task over";
        this.#findings.blame("in-doubt", task.lastEffect.frame, predicate, task.label);
      }
    }
  }

  list() {
    return Array.from(this.#tasks.values(), (task) => ({
      task: task.label,
      state: task.state,
      attempt: task.attempt,
      assignee: task.assignee,
      checkpoint: plainJson(task.checkpoint),
      ...(task.isLock && { lock: true }),
    }));
  }

  /**
   * Of each task that has one, and then of each label that has receipts but that nobody added.
   * @param {number} now
   * @param {(key: string) => boolean} mayWork
   * @param {Surroundings["doubts"]} doubts
   */
  statuses(now, mayWork, doubts) {
    const added = Array.from(this.#tasks.values(), ({ label }) => label);
    const around = { taskOf: this.#taskOf, mayWork, doubts, now };
    const labels = [...new Set([...added, ...this.#runs.keys()])];
    return labels.flatMap((label) => statusOf(label, this.#runs.get(label), around) ?? []);
  }

  /**
   * The task of which a new one is a step, if there is one.
   * @param {TaskEntry} entry
   */
  #callerOf({ frame, body: { task: label, needs } }) {
    if (!needs?.includes("boardkit-run")) return null;
    for (let slash = label.length - 2; slash > 0; slash--) {
      const task = label[slash] === "/" && this.#tasks.get(label.slice(0, slash));
      if (task && task.holderAt(frame.seenSize) === frame.key) return task;
    }
    return null;
  }

  /** @param {string} label */
  #runsOf(label) {
    const runs = this.#runs.get(label) ?? { firstDone: null, faults: new Map() };
    this.#runs.set(label, runs);
    return runs;
  }

  /**
   * Says whether the label had a `done` already.
   * @param {TaskEntry} entry
   * @param {WinningClaim | undefined} claim
   */
  #countDone(entry, claim) {
    this.#runsOf(entry.body.task).firstDone ??= entry.index;
    const earlier = this.#doneUnder.get(entry.body.task);
    const claims = earlier === undefined ? new Set() : earlier;
    const allowed = claim && claims && !claims.has(claim);
    this.#doneUnder.set(entry.body.task, allowed ? claims.add(claim) : null);
    if (earlier === undefined) return false;
    if (allowed) this.#blame("repeated-execution", entry, "repeats the task under its own claim");
    else this.#blame("duplicate-execution", entry, "is for a task that was reported done before");
    return true;
  }

  /**
   * @param {Task} task
   * @param {TaskEntry} entry
   */
  #noteResolve(task, entry) {
    this.#blame("resolved", entry, `left the task ${task.state}`);
    const unapproved = task.approvers && !task.decision?.approved;
    if (unapproved && task.state === "done" && !entry.scopes.includes("admin")) {
      this.#blame("unapproved-execution", entry, "calls a task done that was not approved");
    }
  }

  /**
   * @param {Task | undefined} task
   * @param {TaskEntry} entry
   */
  #blameVoid(task, entry) {
    const { kind, key, time } = entry.frame;
    if (task && (kind === "claim" || kind === "steal")) {
      const running = task.state === "running";
      const queuedForOther = task.state === "queued" && (task.assignee ?? key) !== key;
      if (running && time < task.until) {
        return this.#blame("in-flight-theft", entry, "is for a task under a live lease");
      }
      if (!task.movable && (kind === "steal" || running || queuedForOther)) {
        return this.#blame("unstealable-theft", entry, "is for a once task that was not free");
      }
      if (kind === "steal" && task.isStealableBy(entry)) {
        return this.#blame("churn", entry, "came inside the task's cooldown");
      }
    }
    const why = task ? "could have no effect, as its author had seen" : "is for an unknown task";
    return this.#blame("illegal-move", entry, why);
  }

  /**
   * @param {FindingCode} code
   * @param {TaskEntry} entry
   * @param {string} predicate
   */
  #blame(code, { frame, index, body }, predicate) {
    this.#findings.blame(code, frame, predicate, body.task);
    if (!code.endsWith("-execution")) return;
    const { faults } = this.#runsOf(body.task);
    if (!faults.has(code)) faults.set(code, index);
  }
}
