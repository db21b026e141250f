// Section 6: findings, and the order in which a verdict lists them.

/** @import { Frame } from "./frames.js" */

/**
 * @typedef {keyof typeof SEVERITY_BY_CODE} FindingCode
 *
 * @typedef {object} Finding
 * @property {FindingCode} code
 * @property {"error" | "warning" | "note"} severity
 * @property {string} message Of the board's text it holds only kinds, names, ids and keys.
 * @property {number | null} line
 * @property {string | null} key The key at fault, where one is.
 * @property {string | null} task
 * @property {number} count Above 1 only in the item that stands for those that are not listed.
 *
 * @typedef {Record<string, string>} Names Each key's one name, known only once the text has ended.
 * @typedef {string | ((names: Names) => string)} Message
 */

const SEVERITY_BY_CODE = /** @type {const} */ ({
  "bad-signature": "error",
  "foreign-frame": "error",
  outsider: "error",
  "malformed-entry": "error",
  "out-of-scope": "error",
  "id-conflict": "error",
  "unclaimed-execution": "error",
  "duplicate-execution": "error",
  "history-mismatch": "error",
  "no-board": "error",
  "unapproved-execution": "error",
  "unsealed-entry": "warning",
  "retired-secret": "warning",
  "damaged-frame": "warning",
  "repeated-execution": "warning",
  "late-receipt": "warning",
  "task-conflict": "warning",
  "in-flight-theft": "warning",
  "unstealable-theft": "warning",
  churn: "warning",
  "illegal-move": "warning",
  "orphan-reply": "warning",
  "stale-grant": "warning",
  "lost-scope": "warning",
  "name-clash": "warning",
  blocked: "warning",
  "future-time": "warning",
  "incomplete-entry": "warning",
  "in-doubt": "warning",
  "replayed-frame": "note",
  "extra-open": "note",
  "retried-entry": "note",
  resolved: "note",
});

const SEVERITY_RANK = { error: 0, warning: 1, note: 2 };
const LISTED_FINDINGS_PER_CODE = 1000;

/**
 * A key that the log does not know has only the name in its frame.
 * @param {{key: string, name: string}} frame
 * @param {Names} names
 */
export const signerOf = ({ key, name }, names) => `${names[key] ?? name} (${key.slice(0, 8)})`;

export class Findings {
  /** @type {Map<FindingCode, (Omit<Finding, "message"> & {message: Message})[]>} */
  #byCode = new Map();

  /**
   * @param {FindingCode} code
   * @param {Message} message
   * @param {{line?: number, key?: string, task?: string}} where
   */
  add(code, message, { line, key, task } = {}) {
    const listed = this.#byCode.get(code) ?? [];
    this.#byCode.set(code, listed);
    if (listed.length > LISTED_FINDINGS_PER_CODE) {
      listed[LISTED_FINDINGS_PER_CODE].count++;
      return;
    }
    const found = { code, severity: SEVERITY_BY_CODE[code], line: line ?? null, count: 1 };
    listed.push(
      listed.length < LISTED_FINDINGS_PER_CODE
        ? { ...found, message, key: key ?? null, task: task ?? null }
        : {
            ...found,
            message: "more of these, from here on, are not listed",
            key: null,
            task: null,
          },
    );
  }

  /**
   * A finding on a frame whose signature is valid, so that its key can be named.
   * @param {FindingCode} code
   * @param {Frame} frame
   * @param {string} predicate The end of a sentence such as "the claim by ada (27fffe61) …".
   * @param {string} [task]
   */
  blame(code, { kind, name, key, line }, predicate, task) {
    /** @param {Names} names */
    const message = (names) => `the ${kind} by ${signerOf({ key, name }, names)} ${predicate}`;
    this.add(code, message, { line, key, task });
  }

  /**
   * Errors first, and then by line.
   * @param {Names} names
   * @returns {Finding[]}
   */
  list(names) {
    return [...this.#byCode.values()]
      .flat()
      .map(({ message, ...found }) => ({
        ...found,
        message: typeof message === "string" ? message : message(names),
      }))
      .sort(
        (first, second) =>
          SEVERITY_RANK[first.severity] - SEVERITY_RANK[second.severity] ||
          (first.line ?? 0) - (second.line ?? 0),
      );
  }
}
