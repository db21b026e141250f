"use strict";
// Board text reaches the page only through `append`, which makes text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const DEEPEST_INDENT = 8;
const number = (value) => value.toLocaleString("en");

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function table(headings, rows) {
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  return [element("table", "", row("th", headings), ...rows.map((cells) => row("td", cells)))];
}

// Only one page of rows is ever in the document, however many there are.
function pagedList(id, rows, pageRows, searchText, draw) {
  const section = document.getElementById(id);
  const part = (selector) => section.querySelector(selector);
  let matches = rows;

  function show(start) {
    const end = Math.min(start + pageRows, matches.length);
    const lastStart = Math.max(0, Math.ceil(matches.length / pageRows) - 1) * pageRows;
    part(".rows").replaceChildren(...draw(matches.slice(start, end)));
    part(".range").textContent = matches.length
      ? `${number(start + 1)}–${number(end)} of ${number(matches.length)}`
      : "Nothing matches";
    const targets = { first: 0, previous: start - pageRows, next: end, last: lastStart };
    for (const [name, target] of Object.entries(targets)) {
      const button = part(`.${name}`);
      button.disabled = target === start || target < 0 || target >= matches.length;
      button.hidden = lastStart === 0;
      button.onclick = () => show(target);
    }
  }

  part("input").oninput = ({ target }) => {
    const wanted = target.value.toLowerCase();
    matches = rows.filter((row) => searchText(row).toLowerCase().includes(wanted));
    show(0);
  };
  section.hidden = !rows.length;
  show(0);
}

function drawPost([index, name, key, at, text, leftOut, parent, depth]) {
  const who = element("span", "who", element("b", "", name), " ", element("code", "", key));
  const facts = [`#${index}`, at];
  if (parent !== null) facts.push(`reply to #${parent}`);
  if (depth > DEEPEST_INDENT) facts.push(`${number(depth)} deep`);
  if (leftOut) facts.push(`${number(leftOut)} more characters, which boardkit read shows`);
  const meta = element("p", "meta", who, ` · ${facts.join(" · ")}`);
  const indent = `d${Math.min(depth, DEEPEST_INDENT)}`;
  return element("article", `post ${indent}`, meta, element("p", "text", text));
}

pagedList(
  "threads",
  data.threads.flatMap(([label, posts]) => posts.map((post) => ({ label, post }))),
  100,
  ({ label, post }) => `${label} #${post[0]} ${post[1]} ${post[2]} ${post[4]}`,
  (rows) =>
    rows.flatMap(({ label, post }, at) => [
      ...(label === rows[at - 1]?.label ? [] : [element("h3", "thread", label)]),
      drawPost(post),
    ]),
);

const URGENCY = ["failed", "running", "queued", "cancelled", "done"];
pagedList(
  "tasks",
  data.tasks.sort((a, b) => URGENCY.indexOf(a[1]) - URGENCY.indexOf(b[1])),
  20,
  (row) => row.join(" "),
  (rows) =>
    table(
      ["Task", "State", "Safety", "Attempt", "Agent"],
      rows.map(([label, state, ...rest]) => [label, element("span", `badge ${state}`, state), ...rest]),
    ),
);

pagedList(
  "authors",
  data.authors.sort((a, b) => b[2] - a[2]),
  20,
  (row) => row.join(" "),
  (rows) =>
    table(
      ["Name", "Key", "Frames"],
      rows.map(([name, key, frames]) => [name, element("code", "", key), number(frames)]),
    ),
);
