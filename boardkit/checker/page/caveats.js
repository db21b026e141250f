// What the verdict itself must say, since a reader may stop there.

import { candidatesIn } from "../reader/frames.js";
import { element, isolated, number } from "../viewer/dom.js";

/** @import { Checked } from "./verdict.js" */

const STRAY_CHARS = 40;
const LIKE_A_FRAME = /\|bk\w id=|sig=[0-9a-f]{128}/;

/** @param {Checked} checked */
export function caveatsOn(checked) {
  const { verdict, entries, matched, quorum, source } = checked;
  if (verdict.board === null) {
    return [Object.assign(element("p", "", whyNoBoard(checked)), { id: "message" })];
  }
  const end = matched
    ? matched.size < verdict.head.size &&
      `The end is not proven: the checkpoint stops at frame ${number(matched.size)}.`
    : "The end is not proven: with no matching checkpoint, a cut would not show.";
  const stray = strayText(source.text, entries[entries.length - 1].line);
  const notes = [
    end,
    !verdict.pinned && "No id was pinned, so this may be another board than you mean.",
    quorum > 0 && "Its guards were not checked.",
    verdict.access === "private" &&
      "This board is private, and this page opens none of its sealed values.",
  ];
  const said = element("p", "", notes.filter(Boolean).join(" "));
  if (!stray) return [said];
  const what = stray.isAtTheEnd
    ? "has text after the last frame"
    : "looks like a frame, but is not one";
  const start = element("code", "", isolated(stray.text.slice(0, STRAY_CHARS).toWellFormed()));
  const words = [`Line ${stray.line} ${what}, so it was not counted: `, start];
  return [said, element("p", "stray", ...words, stray.text.length > STRAY_CHARS && "…")];
}

/** @param {Checked} checked */
function whyNoBoard({ verdict: { pinned, findings } }) {
  const codes = findings.map(({ code }) => code);
  if (pinned && codes.includes("extra-open")) {
    return "This is not the board with the id that you pinned.";
  }
  return codes.length > 1
    ? "This text has frames, but the one that opens its board is changed or missing."
    : "This is not a board: it holds no signed frame.";
}

/**
 * Text that is no frame breaks no rule. But one changed byte turns a frame into such text, and
 * nothing else shows that unless a later frame has seen it.
 * @param {string} text
 * @param {number} lastLine Of the last entry.
 */
function strayText(text, lastLine) {
  let start = text.indexOf("[bk1");
  let stray = null;
  for (const { line, end, frame } of candidatesIn(text)) {
    const [candidate, close] = [text.slice(start, end), `sig=${frame?.signature}]`];
    const rest = (
      frame ? candidate.slice(candidate.indexOf(close) + close.length) : candidate
    ).trimStart();
    const isAtTheEnd = line >= lastLine;
    if (rest && (isAtTheEnd || (frame && LIKE_A_FRAME.test(rest)))) {
      const before = candidate.slice(0, -rest.length).split("\n").length - 1;
      stray = { line: line + before, text: rest.trimEnd(), isAtTheEnd };
      if (isAtTheEnd) break;
    }
    start = end;
  }
  return stray;
}
