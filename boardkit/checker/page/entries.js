// Adds to the reader's entries what the viewer needs: the signed JSON, and what a box has become.

import { toUtf8 } from "../reader/bytes.js";
import { candidatesIn } from "../reader/frames.js";
import { canonicalJson, jsonText, parseJson, plainJson } from "../reader/json.js";
import { Signatures } from "../reader/signature.js";
import { BOXED_BY_KIND } from "../viewer/board.js";
import { bytesOf } from "../viewer/dom.js";

/** @import { Frame } from "../reader/frames.js" */
/** @import { ShownEntry } from "../reader/reader.js" */
/** @import { Verdict } from "../reader/verify.js" */
/** @import { ViewedEntry } from "../viewer/board.js" */

/**
 * @param {ShownEntry[]} entries
 * @param {string} text
 * @param {Verdict} verdict
 * @returns {Promise<ViewedEntry[]>}
 */
export async function viewedEntries(entries, text, { access, names }) {
  /** @type {(sent: Frame | ShownEntry) => string} */
  const sendingOf = ({ key, id, at }) => key + id + at;
  const frames = Array.from(candidatesIn(text), ({ frame }) => frame ?? []).flat();
  const sendings = Map.groupBy(frames, sendingOf);
  const erasures = entries.filter(({ kind, effective }) => kind === "erase" && effective);
  const erased = new Set(erasures.flatMap(({ body }) => body.blobs));
  /** @type {ViewedEntry[]} */
  const viewed = [];
  for (const entry of entries) {
    const json = await signedJson(entry, sendings.get(sendingOf(entry)) ?? []);
    const sealed = /** @type {any} */ (entry.body.sealed);
    const isBoxed = access === "private" && sealed != null && BOXED_BY_KIND.has(entry.kind);
    const box = isBoxed ? (erased.has(sealed.blob) ? "erased" : "sealed") : null;
    viewed.push({ ...entry, name: names[entry.key], json, box });
  }
  return viewed;
}

/**
 * The reader gives a body only as parsed, in which 1.0 has become 1.
 * @param {ShownEntry} entry
 * @param {Frame[]} frames All with its key, id and time: its own, and any copies or forgeries.
 */
async function signedJson({ body, line }, frames) {
  if (frames.every(({ parts }) => parts === frames.length)) return jsonIn(frames);
  const signatures = new Signatures();
  const signed = [];
  for (const frame of frames.filter((each) => each.line <= line)) {
    if (await signatures.signsFrame(frame.key, frame.signature, toUtf8(frame.signed))) {
      signed.push(frame);
    }
  }
  // Its author may have signed other bodies under that id, which the reader refused.
  try {
    const json = jsonIn(signed);
    if (canonicalJson(plainJson(parseJson(json))) === canonicalJson(body)) return json;
  } catch {}
  return jsonText(body);
}

/** @param {Frame[]} frames */
function jsonIn(frames) {
  /** @type {string[]} */
  const pieces = [];
  for (const { part, piece } of frames) pieces[part - 1] ??= piece;
  const joined = pieces.join("");
  return joined.startsWith("{") ? joined : new TextDecoder().decode(bytesOf(joined));
}
