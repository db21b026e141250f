// The checker page: it takes a board from its user, runs the reader, and feeds the viewer.

import { NoVerdict } from "../reader/errors.js";
import { requireWebCrypto } from "../reader/signature.js";
import { verify } from "../reader/verify.js";
import { byId, counted, element } from "../viewer/dom.js";
import { showBoard } from "../viewer/viewer.js";
import { differenceFrom, readCheckpoint } from "./checkpoint.js";
import { viewedEntries } from "./entries.js";
import {
  boardAmong,
  download,
  droppedFiles,
  refusal,
  SAVE_IT,
  textOf,
  wrapperOf,
} from "./sources.js";
import { standingsOf } from "./standing.js";
import { showNoVerdict, showVerdict } from "./verdict.js";

/** @import { ShownEntry } from "../reader/reader.js" */
/** @import { Settings, ShownFinding } from "./verdict.js" */

/**
 * @typedef {{name: string, text: string, isWritable?: boolean, pin?: string, checkpoint?: File}} Source
 * @typedef {(words: string, fraction?: number) => void} Tell Throws once a later check has begun.
 */

Object.assign(globalThis, { boardkit: Object.freeze({ verify }) });

/** @type {Settings} */
const settings = JSON.parse(byId("settings").textContent ?? "");
/** @param {string} id */
const field = (id) => /** @type {HTMLInputElement} */ (byId(id));

const blankResult = byId("result").cloneNode(true);

/** @type {Source | null} */
let latest = null;
let checksBegun = 0;
let isSealed = false;

/** A page's policy can only be tightened. From here on, the browser refuses its every request. */
function seal() {
  if (isSealed) return;
  isSealed = true;
  const policy = { httpEquiv: "Content-Security-Policy", content: "connect-src 'none'" };
  document.head.append(Object.assign(element("meta", ""), policy));
}

/** Nothing that the page showed of one board is left for the next. */
function clear() {
  document.title = "boardkit checker";
  byId("verdict").hidden = true;
  byId("result").replaceWith(blankResult.cloneNode(true));
  window.onclick = window.onhashchange = window.onresize = null;
  if (latest) history.replaceState(null, "", location.href.split("#")[0]);
  latest = null;
}

/** @param {(tell: Tell) => Promise<Source>} read */
async function check(read) {
  const turn = ++checksBegun;
  /** @type {Tell} */
  const tell = (words, fraction) => {
    if (turn !== checksBegun) throw new Error("a later check has begun");
    byId("doing").textContent = words;
    if (fraction === undefined) byId("bar").removeAttribute("value");
    else byId("bar").setAttribute("value", String(fraction));
  };
  clear();
  byId("progress").hidden = false;
  try {
    tell("Reading");
    await requireWebCrypto();
    const source = await read(tell);
    tell("Checking", 0);
    seal();
    // A checkpoint that was chosen goes with this board alone.
    source.checkpoint = field("checkpoint").files?.[0] ?? source.checkpoint;
    field("checkpoint").value = "";
    latest = source;
    await judge(source, tell);
  } catch (error) {
    if (turn !== checksBegun) return;
    byId("result").hidden = true;
    showNoVerdict(error instanceof NoVerdict ? error.message : `The check broke off: ${error}`);
  }
  byId("progress").hidden = true;
}

/**
 * @param {Source} source
 * @param {Tell} tell
 */
async function judge(source, tell) {
  const wrapper = !source.isWritable && wrapperOf(source.text);
  if (wrapper) {
    const cause = `Nothing was verified: this is ${wrapper}, and the page reads only plain text.`;
    return showNoVerdict(`${cause} ${SAVE_IT}`, "error");
  }
  const held =
    source.checkpoint && (await readCheckpoint(await textOf(source.checkpoint, settings.limit)));
  const typed = field("pin").value.trim().toLowerCase();
  if (source.pin === "" || (source.pin && typed && typed !== source.pin)) {
    throw refusal("The id in the address is empty, or is not the one that you pinned.");
  }
  /** @type {ShownEntry[]} */
  const accepted = [];
  const verdict = await verify(source.text, {
    board: typed || source.pin,
    rootSize: held?.size,
    onEntry: (entry) => accepted.push(entry),
    onProgress: ({ frames, fraction }) => tell(`Checked ${counted(frames, "frame")}`, fraction),
  });
  if (verdict.moves.length && source.isWritable) {
    // Anyone could have pasted the marker, and what follows it, into the old place.
    throw refusal(`This board has moved to another place. ${SAVE_IT}`);
  }
  /** @type {ShownFinding[]} */
  const findings = [...verdict.findings];
  const message = held && differenceFrom(held, verdict);
  const mismatch = { code: "checkpoint-mismatch", severity: "error", line: null, task: null };
  if (message) findings.unshift({ ...mismatch, message, count: 1 });

  const entries = viewedEntries(accepted, verdict);
  tell("Drawing", 1);
  const [tasks, guarding] = [standingsOf(verdict, entries), guardsIn(entries[0]?.body ?? {})];
  const matched = (!message && held) || null;
  byId("result").hidden = false;
  showVerdict({ verdict, findings, entries, tasks, matched, source, ...guarding }, settings);
  if (verdict.board === null) return;
  const { members, moves } = verdict;
  const [now, frames] = [Date.parse(verdict.now), verdict.head.size];
  const names = new Map(Object.entries(verdict.names));
  showBoard({
    now,
    frames,
    entries,
    tasks,
    members,
    names,
    ...guarding,
    moves,
    tones: settings.tones,
  });
}

/**
 * Only to be shown: this reader does not check guards.
 * @param {Record<string, any>} opening
 */
function guardsIn({ guards, quorum }) {
  const fits = Array.isArray(guards) && guards.length <= 9 && Number.isInteger(quorum);
  if (!fits) return { guards: [], quorum: guards == null ? 0 : 1 };
  return { guards: guards.map((each) => (typeof each === "string" ? each : "?")), quorum };
}

/** @param {string} given */
function checkUrl(given) {
  if (isSealed) {
    // Only a fresh page may make a request. No link can set a page's state.
    history.replaceState({ url: given, pin: field("pin").value }, "", location.href.split("#")[0]);
    return location.reload();
  }
  return check(async (tell) => {
    const url = URL.canParse(given) ? new URL(given) : null;
    if (!url || !["http:", "https:"].includes(url.protocol) || url.username || url.password) {
      throw refusal("The address must begin with https:// or http://, and hold no password.");
    }
    const pin = /#board=([^#]*)/.exec(url.hash)?.[1].toLowerCase();
    const read = await download(url, settings.limit, (bytes) =>
      tell(`Read ${counted(bytes, "byte")}`),
    );
    return { name: url.origin + url.pathname, pin, ...read };
  });
}

/** @param {File[]} files */
function checkFiles(files) {
  if (files.length === 1 && files[0].name.endsWith(".checkpoint")) {
    const chosen = new DataTransfer();
    chosen.items.add(files[0]);
    field("checkpoint").files = chosen.files;
    return checkAgain();
  }
  return check(async () => {
    const [file, checkpoint] = boardAmong(files);
    const name = file.webkitRelativePath || file.name;
    return { name, text: await textOf(file, settings.limit), checkpoint };
  });
}

function checkAgain() {
  const source = latest;
  // It is the same board, so its view stays.
  latest = null;
  if (source) check(async () => source);
}

byId("check-url").onclick = () => checkUrl(field("url").value.trim());
field("url").onkeydown = ({ key }) => void (key === "Enter" && byId("check-url").click());
byId("check-text").onclick = () =>
  check(async () => ({ name: "pasted text", text: field("text").value }));
field("pin").onchange = field("checkpoint").onchange = checkAgain;
for (const input of [field("file"), field("folder")]) {
  input.onchange = () => {
    const files = [...(input.files ?? [])];
    // Or choosing the same file again, once it has changed, would do nothing.
    input.value = "";
    checkFiles(files);
  };
}
window.ondragover = (event) => event.preventDefault();
window.ondrop = (event) => {
  if (!event.dataTransfer?.files.length) return;
  event.preventDefault();
  droppedFiles(event.dataTransfer).then(checkFiles);
};

const asked = history.state;
const isWallsOwn = location.protocol !== "file:" && location.search === "?view=check";
byId("served").hidden = location.protocol === "file:";
field("pin").value = asked?.pin ?? new URLSearchParams(location.hash.slice(1)).get("board") ?? "";
field("url").value = asked?.url ?? (isWallsOwn ? location.origin + location.pathname : "");
history.replaceState(null, "");
if (field("url").value) checkUrl(field("url").value);
else requireWebCrypto().catch(({ message }) => showNoVerdict(message));
