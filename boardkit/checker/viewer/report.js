// The HTML report's script: it gives the viewer what views/html/report.py wrote in the page.

import { parseJson, plainJson } from "../reader/json.js";
import { markBoxes } from "./boxes.js";
import { byId } from "./dom.js";
import { showBoard } from "./viewer.js";

/**
 * `JSON.parse` is quicker, but would round a long integer.
 * @param {string} text
 */
const bodyOf = (text) => (/\d{16}/.test(text) ? plainJson(parseJson(text)) : JSON.parse(text));

const written = JSON.parse(byId("data").textContent ?? "");

/** @param {any[]} row */
function entryOf([index, line, kind, id, writer, at, effective, body]) {
  const [name, key] = written.writers[writer];
  return { index, line, kind, id, key, name, at, effective, body: bodyOf(body) };
}

// A member that has written nothing may still have been granted a name.
const names = new Map();
for (const { key, name } of written.members) if (name) names.set(key, name);
for (const [name, key] of written.writers) names.set(key, name);

const entries = written.entries.map(entryOf);
// An entry that the report's maker could open has its private fields, and no `sealed`.
if (written.private) markBoxes(entries, (sealed) => sealed === "erased");

showBoard({ ...written, names, entries });
