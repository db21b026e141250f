// How the values in an entry's body are shown.

import { asLines, asWritten, bytesOf, counted, element, facts, isolated } from "./dom.js";
import { table } from "./lists.js";
import { piecesOf } from "./signed.js";

/** @import { Child } from "./dom.js" */
/** @import { Piece, Signed } from "./signed.js" */
/** @typedef {{chars: number, lines: number}} Room */

const SHOWN_ARTIFACTS = 1000;
/** @type {Room} */
export const WHOLE = { chars: 2 ** 30, lines: 2 ** 30 };
const FIRST_PART = { chars: 10_000, lines: 100 };
const ONE_LINE = { chars: 80, lines: 1 };
const DIGESTS = "(digests)";

/**
 * As much as there is room for. Each string keeps its direction to itself.
 * @param {"p" | "pre" | "code"} tag
 * @param {Iterable<Piece>} pieces
 * @param {Room} room
 */
export function excerpt(tag, pieces, { chars, lines }) {
  const node = element(tag, "text");
  let [plain, isCut] = ["", false];
  for (const [whole, look] of pieces) {
    const kept = whole.slice(0, chars).split("\n", lines);
    const text = kept.join("\n").toWellFormed();
    if (look === "lines" || (look && /[^ -~]/.test(text))) {
      node.append(plain, element("bdi", look, asLines(text)));
      plain = "";
    } else plain += text;
    isCut = text.length < whole.length;
    if (isCut) break;
    chars -= text.length;
    lines -= kept.length - 1;
  }
  node.append(plain, isCut ? "…" : "");
  return { node, isCut };
}

/** @param {Signed} value */
export function valueBlock(value) {
  const { node, isCut } = excerpt("pre", piecesOf(value, true), FIRST_PART);
  if (!isCut) return node;
  const more = element("button", "", "Show all");
  const block = element("div", "", node, more);
  more.onclick = () => block.replaceWith(excerpt("pre", piecesOf(value, true), WHOLE).node);
  return block;
}

/**
 * Null if it needs a block.
 * @param {Signed} value
 */
export function shortValue(value) {
  const { node, isCut } = excerpt("code", piecesOf(value, false), ONE_LINE);
  return isCut ? null : node;
}

/**
 * A result, with what `run` records in it set apart: files, and the command's digest.
 * @param {Signed} result
 */
export const resultBlocks = (result) =>
  withFieldsApart(result, (name, value) => {
    if (name === "command_sha256" && typeof value === "string") {
      return facts({ "Command's SHA-256": digest(value) });
    }
    if (name !== "artifacts" || !Array.isArray(value) || value.length > SHOWN_ARTIFACTS)
      return null;
    const rows = value.map(artifactCells).filter((cells) => cells !== null);
    const isEach = rows.length > 0 && rows.length === value.length;
    return isEach && table("artifacts", ["Artifact", "SHA-256"], rows);
  });

/**
 * An input, with the arguments of a call that only have a digest set apart.
 * @param {Signed} input
 */
export const inputBlocks = (input) =>
  withFieldsApart(input, (name, value) => {
    if (name !== DIGESTS || !(value instanceof Map)) return null;
    const heading = element("p", "meta", "Arguments of which only a digest is stored");
    return element("div", "", heading, valueBlock(value));
  });

/**
 * @param {Signed} value
 * @param {(name: string, value: Signed) => Child} drawApart
 */
function withFieldsApart(value, drawApart) {
  if (!(value instanceof Map)) return [valueBlock(value)];
  const rest = new Map();
  const blocks = [];
  for (const [name, field] of value) {
    const drawn = drawApart(name, field);
    if (drawn) blocks.push(drawn);
    else rest.set(name, field);
  }
  return rest.size || !blocks.length ? [valueBlock(rest), ...blocks] : blocks;
}

/** @type {(value: Signed | undefined, name: string) => Signed | undefined} */
const fieldIn = (value, name) => (value instanceof Map ? value.get(name) : undefined);

/** @param {Signed} item */
function artifactCells(item) {
  const [name, sha256] = [fieldIn(item, "name"), fieldIn(fieldIn(item, "digest"), "sha256")];
  const fits = typeof name === "string" && typeof sha256 === "string";
  return fits ? [isolated(name), digest(sha256)] : null;
}

/** @param {string} hex */
const digest = (hex) => element("code", "", isolated(hex));

/**
 * A post's file. It is offered as plain bytes, so that no browser shows or runs it.
 * @param {{name: string, base64: string}} file
 */
export function attachment({ name, base64 }) {
  const label = isolated(name || "file");
  if (base64.length % 4 || !/^[A-Za-z0-9+/]*={0,2}$/.test(base64)) {
    return element("p", "file", label, element("span", "quiet", "its content is not base64"));
  }
  const size = (base64.length / 4) * 3 - (base64.slice(-2).split("=").length - 1);
  const download = element("button", "", "Download");
  download.onclick = () => {
    const type = "application/octet-stream";
    const href = URL.createObjectURL(new Blob([bytesOf(base64)], { type }));
    const saveAs = asWritten(name).replace(/[/\\\p{Cf}]/gu, "_") || "file";
    Object.assign(element("a", ""), { href, download: saveAs }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  return element("p", "file", label, element("span", "quiet", counted(size, "byte")), download);
}
