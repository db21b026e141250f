// The entries about one task, each with all of its fields.

import { isHex64 } from "../reader/bodies.js";
import { author, BOXED_BY_KIND, needInWords, ranAnyway } from "./board.js";
import { badge, element, isolated, joined } from "./dom.js";
import { pagedList } from "./lists.js";
import { fieldsOf, inOneLine } from "./signed.js";
import { inputBlocks, shortValue, valueBlock } from "./values.js";

/** @import { Board, ViewedEntry } from "./board.js" */
/** @import { Signed } from "./signed.js" */

export const PAGE_ENTRIES = 50;
const KEY_FIELDS = ["for", "from", "to", "approvers"];
const NAMED_KEYS = 1000;

/** @param {ViewedEntry} entry */
function shownFields(entry) {
  const fields = fieldsOf(entry);
  fields.delete("task");
  if (entry.box) fields.delete("sealed");
  return fields;
}

/**
 * @param {Board} board
 * @param {ViewedEntry} entry
 * @param {string} field
 * @param {Signed} value
 */
function drawField(board, { kind, body }, field, value) {
  /** @type {(className: string, shown: import("./dom.js").Child[]) => Node} */
  const row = (className, shown) => element("div", className, isolated(field), " ", ...shown);
  const items = [body[field]].flat();
  const isFew = items.length > 0 && items.length <= NAMED_KEYS;
  if (isFew && KEY_FIELDS.includes(field) && items.every(isHex64)) {
    const keys = items.map((key) => board.who(key));
    return row("", joined(keys, ", "));
  }
  if (kind === "task" && field === "needs" && isFew && Array.isArray(value)) {
    return row("", joined(items.map(needInWords).map(isolated), ", "));
  }
  const blocks = kind === "task" && field === "input" ? inputBlocks(value) : [];
  const short = blocks.length < 2 && shortValue(value);
  return short ? row("", [short]) : row("wide", blocks.length ? blocks : [valueBlock(value)]);
}

/**
 * @param {Board} board
 * @param {ViewedEntry} entry
 */
export function drawEntry(board, entry) {
  const { index, line, kind, id, name, key, at, effective, box } = entry;
  const remark = !effective && badge("", ranAnyway(entry) ? "ran anyway" : "no effect");
  const fields = element("div", "fields");
  for (const field of shownFields(entry)) fields.append(drawField(board, entry, ...field));
  if (box) fields.append(element("div", "", BOXED_BY_KIND.get(kind), " ", badge("box", box)));
  const meta = [
    author(name, key),
    `#${index}`,
    `line ${line}`,
    element("time", "", at),
    element("code", "", id),
  ];
  return element(
    "article",
    "entry",
    element("p", "kind", element("b", "", kind), " ", remark),
    element("p", "meta", ...joined(meta, " · ")),
    fields,
  );
}

/**
 * @param {Board} board
 * @param {ViewedEntry[]} history
 */
export const historyOf = (board, history) => [
  element("h3", "", "History"),
  pagedList({
    name: "history",
    rows: history,
    pageRows: PAGE_ENTRIES,
    searchText: (entry) =>
      [entry.kind, entry.name, inOneLine(shownFields(entry)), entry.box].join(" "),
    draw: (rows) => rows.map((entry) => drawEntry(board, entry)),
  }),
];
