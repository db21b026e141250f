// The verdict and the findings, laid out as templates/report.html lays out the report's.

import {
  asLines,
  badge,
  byId,
  counted,
  element,
  facts,
  fill,
  isolated,
  joined,
  link,
  number,
  sentence,
  taskLink,
} from "../viewer/dom.js";
import { fillSection } from "../viewer/viewer.js";
import { caveatsOn } from "./caveats.js";

/** @import { Verdict } from "../reader/verify.js" */
/** @import { Standing, ViewedEntry } from "../viewer/board.js" */
/** @import { HeldHead } from "./checkpoint.js" */

/**
 * @typedef {{code: string, severity: string, message: string, line: number | null,
 *   task: string | null, count: number}} ShownFinding
 * @typedef {{limit: number, tones: Record<string, string>, advice: Record<string, string>}} Settings
 *
 * @typedef {object} Checked
 * @property {Verdict} verdict
 * @property {ShownFinding[]} findings The verdict's, and any about the checkpoint.
 * @property {ViewedEntry[]} entries
 * @property {Standing[]} tasks
 * @property {HeldHead | null} matched The checkpoint, if the board extends one.
 * @property {number} quorum Of its guards.
 * @property {{name: string, text: string}} source
 */

const FIRST_FINDINGS = 3;
const QUOTED_LINE_CHARS = 5000;

/** @param {string} words Ours, with commands between backticks. */
const withCode = (words) =>
  words.split("`").map((part, at) => (at % 2 ? element("code", "", part) : part));

/**
 * @param {string} tone
 * @param {string} heading
 * @param {Node[]} summary
 * @param {Node[]} details
 */
function showHeading(tone, heading, summary, ...details) {
  const eyebrow = element("p", "eyebrow", "checked in this browser");
  const title = Object.assign(element("h1", "", heading), { tabIndex: -1 });
  const header = fill(byId("verdict"), element("div", "", eyebrow, title, ...summary), ...details);
  Object.assign(header, { className: `card verdict ${tone}`, hidden: false });
  document.title = `${heading} · boardkit checker`;
  title.focus({ preventScroll: true });
  header.scrollIntoView({ block: "nearest" });
}

/** @param {string} message */
export function showNoVerdict(message, tone = "warning") {
  byId("chooser").toggleAttribute("open", true);
  const why = Object.assign(element("p", "", ...withCode(message)), { id: "message" });
  showHeading(tone, "NO VERDICT", [why]);
}

/**
 * @param {string} text
 * @param {number} line
 */
function lineOf(text, line) {
  let start = 0;
  for (let passed = 1; passed < line; passed++) start = text.indexOf("\n", start) + 1;
  const [found] = text.slice(start, start + QUOTED_LINE_CHARS).split("\n", 1);
  return found.length < QUOTED_LINE_CHARS ? found.trimEnd() : `${found.toWellFormed()}…`;
}

/**
 * @param {ShownFinding} finding
 * @param {string} text
 */
function drawFinding({ line, message, task }, text) {
  const evidence = element("details", "evidence", element("summary", "", "Evidence"));
  evidence.ontoggle = () =>
    fill(evidence, evidence.firstChild, element("pre", "", asLines(lineOf(text, line ?? 1))));
  const place = line !== null && element("span", "line", `line ${line}`);
  const about = task === null ? [] : [" · task ", taskLink(task)];
  const said = element("p", "", place, " ", sentence(message), ...about);
  return element("div", "finding", said, line !== null && evidence);
}

/**
 * @param {ShownFinding[]} findings Of one code.
 * @param {string} advice
 * @param {string} text
 */
function drawGroup(findings, advice, text) {
  const [{ severity, code }] = findings;
  const heading = [
    badge(severity, severity),
    element("b", "", code),
    element("span", "quiet", `× ${number(totalOf(findings))}`),
    element("span", "advice", ...withCode(advice)),
  ];
  const drawn = findings.map((finding) => drawFinding(finding, text));
  const rest = drawn.splice(FIRST_FINDINGS);
  const group = element(
    "details",
    `card group ${severity}`,
    element("summary", "", ...joined(heading, " ")),
    ...drawn,
    rest.length > 0 && element("details", "rest", element("summary", "", "Show the rest"), ...rest),
  );
  return Object.assign(group, { open: severity !== "note" });
}

/** @param {ShownFinding[]} findings */
const totalOf = (findings) => findings.reduce((total, { count }) => total + count, 0);

/** @param {ShownFinding[]} findings */
function tallyOf(findings) {
  const severities = ["error", "warning", "note"].map((severity) => {
    const total = totalOf(findings.filter((each) => each.severity === severity));
    const made = element("a", `badge ${severity}`, counted(total, severity));
    return total > 0 && Object.assign(made, { href: "#findings" });
  });
  const tally = findings.length ? severities : [badge("", "no findings")];
  return Object.assign(element("p", "", ...joined(tally, " ")), { id: "tally" });
}

/**
 * As `trouble_badges` in templates/parts.html.
 * @param {Standing[]} tasks
 * @param {Settings["tones"]} tones
 */
function troublesOf(tasks, tones) {
  const stuck = tasks.filter((task) => task.stuck);
  const badges = Object.entries(tones).map(([status, tone]) => {
    const total = stuck.filter((task) => task.status === status).length;
    const noun = element("span", "noun", total === 1 ? " task" : " tasks");
    const made = link({ status }, number(total), noun, ` ${status}`);
    return total > 0 && Object.assign(made, { className: `badge ${tone}` });
  });
  const need = `${counted(stuck.length, "task")} ${stuck.length === 1 ? "needs" : "need"} a person:`;
  const parts = joined([stuck.length > 0 && element("b", "", need), ...badges], " ");
  return Object.assign(element("p", "", ...parts), { id: "troubles" });
}

/**
 * @param {Verdict} verdict
 * @param {HeldHead | null} matched
 * @param {string} source
 */
function aboutOf({ title, board, access, pinned, head, now }, matched, source) {
  const standing = board ? `${access}, ${pinned ? "pinned" : "not pinned"}` : "no board";
  const covered =
    matched && matched.size < head.size && ` its first ${counted(matched.size, "frame")}`;
  const signers = matched?.keys.join(" and ");
  const list = facts({
    Title: title && isolated(title.slice(0, 200).toWellFormed()),
    Source: isolated(source),
    Board: board && [element("code", "", board), ` ${standing}`],
    Head: board && element("code", "head", `${head.size}:${head.root}`),
    Checkpoint: matched && [
      "matches",
      covered,
      ...(signers ? ["; signed by ", element("code", "", signers)] : ["; not signed"]),
    ],
    "As of": now,
  });
  const about = element("details", "", element("summary", "", `Details: ${standing}`), list);
  return Object.assign(about, { id: "about", open: true });
}

/**
 * @param {Checked} checked
 * @param {Settings} settings
 */
export function showVerdict(checked, { tones, advice }) {
  const { verdict, findings, tasks, matched, source } = checked;
  const ok = findings.every(({ severity }) => severity !== "error");
  const caveats = Object.assign(element("div", "", ...caveatsOn(checked)), { id: "caveats" });
  const summary = [tallyOf(findings), troublesOf(tasks, tones)];
  const about = element("div", "", caveats, aboutOf(verdict, matched, source.name));
  // With no board, the pin or the file may be what is wrong.
  byId("chooser").toggleAttribute("open", verdict.board === null);
  showHeading(ok ? "ok" : "error", ok ? "OK" : "FAILED", summary, about);

  const groups = [...new Set(findings.map(({ code }) => code))].map((code) => {
    const same = findings.filter((each) => each.code === code);
    return drawGroup(same, advice[code] ?? "", source.text);
  });
  fillSection("findings", ...groups);

  const doubts = verdict.unproven.map((doubt) =>
    matched?.size === verdict.head.size && doubt.includes("removed from the end")
      ? `${doubt} before the checkpoint was made`
      : doubt,
  );
  if (verdict.access === "public")
    doubts.push("who the writers are, since any stranger may write here");
  const items = doubts.map((doubt) =>
    element("li", "", `${doubt[0].toUpperCase()}${doubt.slice(1)}.`),
  );
  fillSection("unproven", verdict.board !== null && element("ul", "card", ...items));
}
