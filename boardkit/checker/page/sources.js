// Getting a board's text, from files, a folder or a URL that the user gave.

import { NoVerdict } from "../reader/errors.js";
import { number } from "../viewer/dom.js";

// As boards/extract/documents.py tells what holds a board, by the text before its first frame.
const SAMPLE_CHARS = 65_536;
const WEB_PAGE =
  /^[ \t]*<(?:!doctype html|html|head|body|meta|div|p|pre|table|ul|ol|li|h[1-6]|article|section|main)[\s>]|(?<![\s\S])\s*<[!?].*<html/im;
const JSON_START = /^\s*(?:\{\s*"|\[\s*[{["])/;
const ESCAPED_FRAME = /^\[bk1 \S+ \S+ \{\\(?:"|u0022)/;
const APPENDED_FRAME = /^\[bk1 [^\n]*sig=[0-9a-f]{128}\]\r?\n/;
const SILENCE_MILLISECONDS = 60_000;
const EVIDENCE_FILES = ["board.txt", "board.checkpoint"];
export const SAVE_IT =
  "Save it with `boardkit snapshot URL --output board.txt`, and choose that file.";

/** @param {string} message */
export const refusal = (message) => new NoVerdict("bad-input", message);

/**
 * @param {number} bytes
 * @param {number} limit
 */
function refuseOver(bytes, limit) {
  if (bytes <= limit) return;
  const most = `${number(limit / 2 ** 20)} MiB`;
  throw refusal(`This board is over the page's limit of ${most}. Use \`boardkit verify\`.`);
}

/**
 * `FileReader` heeds a byte order mark, so a file that PowerShell saved as UTF-16 reads too.
 * @param {Blob} file
 * @param {number} limit
 * @returns {Promise<string>}
 */
export function textOf(file, limit) {
  refuseOver(file.size, limit);
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(refusal("That cannot be read as a file. Choose it again."));
    reader.readAsText(file);
  });
}

/**
 * What holds the board, unless the text is plain. `boardkit verify` would unwrap such a text, and
 * could find frames in it that this page would not.
 * @param {string} text
 */
export function wrapperOf(text) {
  const [before, rest] = text.slice(0, SAMPLE_CHARS).split("[bk1", 2);
  const first = `[bk1${rest ?? ""}`;
  if (text.startsWith("\x1f\ufffd")) return "an archive";
  if (text.slice(0, 2).includes("\0")) return "text in another encoding";
  if (JSON_START.test(before) || ESCAPED_FRAME.test(first)) {
    return APPENDED_FRAME.test(first) ? null : "JSON";
  }
  return WEB_PAGE.test(before) ? "a web page" : null;
}

/**
 * What was dropped, with a folder's board and checkpoint in its place.
 * @param {DataTransfer} dropped It can be read only until the event's handler returns.
 * @returns {Promise<File[]>}
 */
export async function droppedFiles({ files, items }) {
  /** @type {any} */
  const [item] = items;
  const entry = files.length === 1 && item.webkitGetAsEntry();
  if (!entry?.isDirectory) return [...files];
  // Chromium lets a saved page read a folder only by its handle, and other browsers have none.
  const handle = await item.getAsFileSystemHandle?.();
  /** @type {(name: string) => Promise<File>} */
  const named = async (name) => {
    if (handle) return (await handle.getFileHandle(name)).getFile();
    const found = await new Promise((resolve, reject) => entry.getFile(name, {}, resolve, reject));
    return new Promise((resolve, reject) => found.file(resolve, reject));
  };
  return (await Promise.all(EVIDENCE_FILES.map((name) => named(name).catch(() => [])))).flat();
}

/**
 * Of many files, such as all those of an evidence folder, only the evidence's board counts. The
 * reader's own checkpoint goes before the sender's, who could have cut the board to fit that.
 * @param {File[]} files
 */
export function boardAmong(files) {
  /** @param {File} file */
  const isCheckpoint = ({ name }) => name.endsWith(".checkpoint");
  const texts = files.filter((file) => !isCheckpoint(file));
  const boards = texts.filter(({ name }) => texts.length === 1 || name === EVIDENCE_FILES[0]);
  const own = files.filter((file) => isCheckpoint(file) && file.name !== EVIDENCE_FILES[1]);
  const checkpoints = own.length ? own : files.filter(isCheckpoint);
  if (boards.length === 1 && checkpoints.length <= 1) return [boards[0], checkpoints[0]];
  throw refusal(
    "Give one board and perhaps its checkpoint, or one evidence folder with its `board.txt`.",
  );
}

/**
 * A Durable Streams server may answer with only a part, and says where the next one starts.
 * @param {URL} url
 * @param {number} limit
 * @param {(bytes: number) => void} onProgress
 * @returns {Promise<{text: string, isWritable: boolean}>}
 */
export async function download(url, limit, onProgress) {
  const [stop, next] = [new AbortController(), new URL(url)];
  const pieces = [];
  let [bytes, timer, isWritable] = [0, 0, false];
  const keepWaiting = () => {
    clearTimeout(timer);
    timer = setTimeout(() => stop.abort(), SILENCE_MILLISECONDS);
  };
  for (const name of ["offset", "live"]) {
    if (next.searchParams.has(name)) next.searchParams.delete(name);
  }
  try {
    for (let isWhole = false; !isWhole; ) {
      keepWaiting();
      const headers = { accept: "text/plain" };
      const reply = await fetch(next, { headers, cache: "no-store", signal: stop.signal });
      if (reply.status !== 200 || !reply.body) {
        throw refusal(`${url.host} answered with status ${reply.status}, and no board. ${SAVE_IT}`);
      }
      const promised = Number(reply.headers.get("content-length"));
      refuseOver(promised, limit);
      const [body, before] = [reply.body.getReader(), bytes];
      for (let read = await body.read(); !read.done; read = await body.read()) {
        bytes += read.value.length;
        refuseOver(bytes, limit);
        pieces.push(read.value);
        onProgress(bytes);
        keepWaiting();
      }
      // Firefox can take a transfer that broke off for a whole one.
      if (bytes - before < promised) throw new TypeError("the transfer broke off");
      const offset = reply.headers.get("stream-next-offset");
      isWritable ||= offset !== null;
      isWhole = offset === null || reply.headers.has("stream-up-to-date");
      if (!isWhole && bytes === before) throw refusal(`${url.host} gave only a part. ${SAVE_IT}`);
      next.searchParams.set("offset", offset ?? "");
    }
  } catch (error) {
    if (!(error instanceof TypeError || stop.signal.aborted)) throw error;
    // A browser does not tell a page which of these it was.
    throw refusal(
      `${url.host} could not be read: it is down, or it does not allow web pages to read it. ${SAVE_IT}`,
    );
  } finally {
    clearTimeout(timer);
    stop.abort();
  }
  // A stream is UTF-8, whatever a stranger has put at its start.
  const whole = new Blob(pieces);
  if (isWritable) return { text: new TextDecoder().decode(await whole.arrayBuffer()), isWritable };
  return { text: await textOf(whole, limit), isWritable };
}
