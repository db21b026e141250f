// The verdict and the findings, laid out as templates/report.html lays out the report's.

import {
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
  paragraph,
  taskLink,
} from "../viewer/dom.js";

/** @import { Verdict } from "../reader/verify.js" */
/** @import { Standing } from "../viewer/board.js" */
/** @import { HeldHead } from "./checkpoint.js" */

/**
 * @typedef {{code: string, severity: string, message: string, line: number | null,
 *   task: string | null, count: number}} ShownFinding
 * @typedef {{limit: number, tones: Record<string, string>, advice: Record<string, string>}} Settings
 */

const FIRST_FINDINGS = 3;
const QUOTED_LINE_CHARS = 5000;
const PRIVATE_NOTICE = "This board is private, and this page opens none of its sealed boxes.";

/** @param {string} sentence Ours, with commands between backticks. */
const withCode = (sentence) =>
  sentence.split("`").map((part, at) => (at % 2 ? element("code", "", part) : part));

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
}

/** @param {string} message */
export function showNoVerdict(message) {
  const why = Object.assign(element("p", "", ...withCode(message)), { id: "message" });
  showHeading("warning", "NO VERDICT", [why]);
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
    fill(evidence, evidence.firstChild, paragraph("pre", lineOf(text, line ?? 1)));
  const place = line !== null && element("span", "line", `line ${line}`);
  const about = task === null ? [] : [" · task ", taskLink(task)];
  const sentence = element("p", "", place, " ", isolated(message), ...about);
  return element("div", "finding", sentence, line !== null && evidence);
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
    return total > 0 && badge(severity, counted(total, severity));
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
 * @param {object} checked
 * @param {Verdict} checked.verdict
 * @param {ShownFinding[]} checked.findings The verdict's, and any about the checkpoint.
 * @param {Standing[]} checked.tasks
 * @param {HeldHead | null} checked.matched The checkpoint, if the board matches one.
 * @param {{name: string, text: string}} checked.source
 * @param {Settings} settings
 */
export function showVerdict({ verdict, findings, tasks, matched, source }, { tones, advice }) {
  const ok = findings.every(({ severity }) => severity !== "error");
  const { title, board, access, pinned, head } = verdict;
  const signers = matched?.keys.join(" and ") || "nobody";
  const about = facts({
    Title: title && isolated(title.slice(0, 200).toWellFormed()),
    Source: isolated(source.name),
    Board: [element("code", "", board), ` ${access}, ${pinned ? "pinned" : "not pinned"}`],
    Head: element("code", "head", `${head.size}:${head.root}`),
    Checkpoint: matched && ["matches; signed by ", element("code", "", signers)],
    "As of": verdict.now,
  });
  const summary = [tallyOf(findings), troublesOf(tasks, tones)];
  if (access === "private") summary.push(element("p", "quiet", PRIVATE_NOTICE));
  showHeading(ok ? "ok" : "error", ok ? "OK" : "FAILED", summary, about);

  const groups = [...new Set(findings.map(({ code }) => code))].map((code) => {
    const same = findings.filter((each) => each.code === code);
    return drawGroup(same, advice[code] ?? "", source.text);
  });
  const section = byId("findings");
  fill(section, section.firstElementChild, ...groups).hidden = !groups.length;

  const doubts = verdict.unproven.map((doubt) =>
    matched && doubt.includes("removed from the end")
      ? `${doubt} before the checkpoint was made`
      : doubt,
  );
  if (access === "public") doubts.push("who the writers are, since any stranger may write here");
  const items = doubts.map((doubt) =>
    element("li", "", `${doubt[0].toUpperCase()}${doubt.slice(1)}.`),
  );
  fill(byId("doubts"), ...items);
}
