// A long list, with only one page of its rows in the document.

import { element, fill, number } from "./dom.js";

/** @import { Child } from "./dom.js" */

/**
 * @template Row
 * @typedef {object} ListOptions
 * @property {string} name What the rows are, such as "tasks".
 * @property {Row[]} rows
 * @property {number} pageRows
 * @property {(row: Row) => string} searchText
 * @property {(rows: Row[]) => Child[]} draw
 * @property {number} [startAt] A row on the page that is shown first.
 */

/**
 * @template Row
 * @param {ListOptions<Row>} options
 */
export function pagedList({ name, rows, pageRows, searchText, draw, startAt = 0 }) {
  const search = element("input", "");
  Object.assign(search, { type: "search", placeholder: "Search", ariaLabel: `Search the ${name}` });
  const range = Object.assign(element("span", "quiet range"), { role: "status" });
  const [above, below] = [0, 1].map(() =>
    ["First", "Previous", "Next", "Last"].map((words) =>
      element("button", words.toLowerCase(), words),
    ),
  );
  const pagers = [element("span", "turns", ...above), element("div", "turns foot", ...below)];
  const body = element("div", "rows");
  const controls = rows.length > 5 && element("div", "controls", search, range, pagers[0]);
  const card = element("div", "card", controls, body, pagers[1]);
  let matches = rows;

  /** @param {number} start */
  function show(start) {
    const end = Math.min(start + pageRows, matches.length);
    const lastStart = Math.max(0, Math.ceil(matches.length / pageRows) - 1) * pageRows;
    fill(body, ...(end ? draw(matches.slice(start, end)) : []));
    range.textContent = end
      ? `${number(start + 1)}–${number(end)} of ${number(matches.length)}`
      : "Nothing matches";
    for (const pager of pagers) pager.hidden = lastStart === 0;
    [0, start - pageRows, end, lastStart].forEach((target, at) => {
      const leadsOn = target !== start && target >= 0 && target < matches.length;
      // A button that is really disabled would lose the focus.
      above[at].ariaDisabled = below[at].ariaDisabled = String(!leadsOn);
      above[at].onclick = () => leadsOn && show(target);
      below[at].onclick = () => {
        if (!leadsOn) return;
        show(target);
        above[at].focus();
        card.scrollIntoView();
      };
    });
  }

  search.oninput = () => {
    const wanted = search.value.toLowerCase();
    matches = rows.filter((row) => searchText(row).toLowerCase().includes(wanted));
    show(0);
  };
  show(startAt - (startAt % pageRows));
  return card;
}

/**
 * On a narrow screen the style stacks each row's cells, and finds them by the table's class.
 * @param {string} className
 * @param {string[]} headings
 * @param {Child[][]} rows
 */
export function table(className, headings, rows) {
  /** @type {(tag: "th" | "td", cells: Child[]) => Node} */
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  return element("table", className, row("th", headings), ...rows.map((cells) => row("td", cells)));
}
