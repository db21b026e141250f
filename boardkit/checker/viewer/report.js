// The HTML report's script: it gives the viewer what views/html/report.py wrote in the page.

import { byId } from "./dom.js";
import { showBoard } from "./viewer.js";

const written = JSON.parse(byId("data").textContent ?? "");
/** @type {[key: string, name: string][]} */
const names = written.names;

/** @param {any[]} row */
function entryOf([index, line, kind, id, writer, at, effective, json, box]) {
  const [key, name] = names[writer];
  return { index, line, kind, id, key, name, at, effective, json, box, body: JSON.parse(json) };
}

showBoard({ ...written, names: new Map(names), entries: written.entries.map(entryOf) });
