// The checker page: it takes a board from its user, runs the reader, and feeds the viewer.

import { NoVerdict } from "../reader/errors.js";
import { requireWebCrypto } from "../reader/signature.js";
import { verify } from "../reader/verify.js";
import { erasuresIn, markBoxes } from "../viewer/boxes.js";
import { byId, counted, element } from "../viewer/dom.js";
import { showBoard } from "../viewer/viewer.js";
import { differenceFrom, readCheckpoint } from "./checkpoint.js";
import { download, refusal, SAVE_IT, textOf } from "./sources.js";
import { standingsOf } from "./standing.js";
import { showNoVerdict, showVerdict } from "./verdict.js";

/** @import { ViewedEntry } from "../viewer/board.js" */
/** @import { Settings, ShownFinding } from "./verdict.js" */

/**
 * @typedef {{name: string, text: string, isWritable?: boolean}} Source
 * @typedef {(words: string, fraction?: number) => void} Tell Throws once a later check has begun.
 */

Object.assign(globalThis, { boardkit: Object.freeze({ verify }) });

/** @type {Settings} */
const settings = JSON.parse(byId("settings").textContent ?? "");
/** @param {string} id */
const field = (id) => /** @type {HTMLInputElement} */ (byId(id));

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
  document.title = "boardkit checker";
  byId("verdict").hidden = byId("result").hidden = true;
  byId("progress").hidden = false;
  latest = null;
  try {
    tell("Reading");
    await requireWebCrypto();
    const source = await read(tell);
    tell("Checking", 0);
    seal();
    latest = source;
    await judge(source, tell);
  } catch (error) {
    if (turn !== checksBegun) return;
    byId("result").hidden = true;
    byId("chooser").toggleAttribute("open", true);
    showNoVerdict(error instanceof NoVerdict ? error.message : `The check broke off: ${error}`);
  }
  byId("progress").hidden = true;
}

/**
 * @param {Source} source
 * @param {Tell} tell
 */
async function judge(source, tell) {
  const [kept] = field("checkpoint").files ?? [];
  const held = kept ? await readCheckpoint(await textOf(kept, settings.limit)) : null;
  const board = field("pin").value.trim() || null;
  /** @type {ViewedEntry[]} */
  const entries = [];
  const verdict = await verify(source.text, {
    board: board ?? held?.board,
    onEntry: (entry) => entries.push(entry),
    onProgress: ({ frames, fraction }) => tell(`Checked ${counted(frames, "frame")}`, fraction),
  });
  tell("Drawing", 1);
  if (verdict.board === null) throw refusal(whyNoBoard(verdict.findings, verdict.pinned));
  if (verdict.moves.length && source.isWritable) {
    // Anyone could have pasted the marker, and what follows it, into the old place.
    throw refusal(`This board has moved to another place. ${SAVE_IT}`);
  }
  /** @type {ShownFinding[]} */
  const findings = [...verdict.findings];
  const message = held && differenceFrom(held, verdict);
  const mismatch = { code: "checkpoint-mismatch", severity: "error", line: null, task: null };
  if (message) findings.unshift({ ...mismatch, message, count: 1 });

  for (const entry of entries) entry.name = verdict.names[entry.key];
  if (verdict.access === "private") markBoxes(entries, erasuresIn(entries));
  const [members, names] = [verdict.members, new Map(Object.entries(verdict.names))];
  const tasks = standingsOf(verdict, entries);
  const [now, frames] = [Date.parse(verdict.now), verdict.head.size];
  byId("chooser").removeAttribute("open");
  byId("result").hidden = false;
  showVerdict({ verdict, findings, tasks, matched: message ? null : held, source }, settings);
  const places = { ...guardsIn(entries[0].body), moves: verdict.moves };
  showBoard({ now, frames, entries, tasks, members, names, ...places, tones: settings.tones });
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

/**
 * @param {ShownFinding[]} findings
 * @param {boolean} pinned
 */
function whyNoBoard(findings, pinned) {
  /** @param {string} wanted */
  const has = (wanted) => findings.some(({ code }) => code === wanted);
  if (pinned && has("extra-open")) {
    return "This is not the board with the id that you gave, or that the checkpoint names.";
  }
  const why =
    has("bad-signature") || has("damaged-frame") || has("foreign-frame")
      ? "This text has frames, but the one that opens its board is changed or missing."
      : "This is not a board: it holds no signed frame.";
  return `${why} The page reads only plain text, not HTML, JSON or an archive. ${SAVE_IT}`;
}

/** @param {string} given */
function checkUrl(given) {
  if (isSealed) {
    // Only a fresh page may make a request. No link can set a page's state.
    history.replaceState({ url: given, pin: field("pin").value }, "");
    return location.reload();
  }
  return check(async (tell) => {
    const url = URL.canParse(given) ? new URL(given) : null;
    if (!url || !["http:", "https:"].includes(url.protocol) || url.username || url.password) {
      throw refusal("The address must begin with https:// or http://, and hold no password.");
    }
    const pin = /#board=([^#]*)/.exec(url.hash)?.[1];
    const typed = field("pin").value.trim().toLowerCase();
    if (pin !== undefined && (!pin || (typed && typed !== pin.toLowerCase()))) {
      throw refusal("The id in the address is empty, or is not the one that you pinned.");
    }
    if (pin) field("pin").value = pin;
    const read = await download(url, settings.limit, (bytes) =>
      tell(`Read ${counted(bytes, "byte")}`),
    );
    return { name: url.origin + url.pathname, ...read };
  });
}

/** @param {File[]} files */
function checkFiles(files) {
  const kept = files.find(({ name }) => name.endsWith(".checkpoint"));
  if (kept) {
    const chosen = new DataTransfer();
    chosen.items.add(kept);
    field("checkpoint").files = chosen.files;
  }
  const [file, another] = files.filter((each) => each !== kept);
  if (!file) return checkAgain();
  return check(async () => {
    if (another) throw refusal("Give one board at a time, and perhaps its checkpoint.");
    return { name: file.name, text: await textOf(file, settings.limit) };
  });
}

function checkAgain() {
  const source = latest;
  if (source) check(async () => source);
}

/**
 * @param {string} input
 * @param {() => unknown} act
 */
function onConfirm(input, act) {
  byId(`check-${input}`).onclick = act;
  if (input === "url") field(input).onkeydown = ({ key }) => void (key === "Enter" && act());
}

onConfirm("url", () => checkUrl(field("url").value.trim()));
onConfirm("text", () => check(async () => ({ name: "pasted text", text: field("text").value })));
field("pin").onchange = field("checkpoint").onchange = checkAgain;
field("file").onchange = () => {
  const files = [...(field("file").files ?? [])];
  // Or choosing the same file again, once it has changed, would do nothing.
  field("file").value = "";
  checkFiles(files);
};
window.ondragover = (event) => event.preventDefault();
window.ondrop = (event) => {
  if (!event.dataTransfer?.files.length) return;
  event.preventDefault();
  checkFiles([...event.dataTransfer.files]);
};

const asked = history.state;
const isWallsOwn = location.protocol !== "file:" && location.search === "?view=check";
byId("served").hidden = location.protocol === "file:";
field("pin").value = asked?.pin ?? new URLSearchParams(location.hash.slice(1)).get("board") ?? "";
field("url").value = asked?.url ?? (isWallsOwn ? location.origin + location.pathname : "");
history.replaceState(null, "");
if (field("url").value) checkUrl(field("url").value);
else requireWebCrypto().catch(({ message }) => showNoVerdict(message));
