// Board text reaches a page only through `append`, which makes text nodes.

/** @typedef {Node | string | false | null | undefined} Child What is false or absent is left out. */

// The same rule as `as_written` in views/html/markup.py.
const MAY_HIDE =
  /\u{1f3f4}\u{e0067}\u{e0062}(?:\u{e0065}\u{e006e}\u{e0067}|\u{e0073}\u{e0063}\u{e0074}|\u{e0077}\u{e006c}\u{e0073})\u{e007f}|[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\ufffe\uffff]/gu;
const ORDINARY =
  /^[\t\xad\u0600-\u070f\u0890-\u08e2\u180e\u200b-\u200f\u202a-\u202c\u2060\u{1f3f4}]/u;
const ISOLATES = /[\u2066-\u2069]/g;

/**
 * One line of board text. Marks that languages need stay, and what could hide text or reorder
 * its neighbours is spelled out.
 * @param {string} text
 */
export function asWritten(text) {
  const paired = isolatesArePaired(text);
  return text.replace(MAY_HIDE, (found) =>
    ORDINARY.test(found) || (paired && found.match(ISOLATES)) ? found : spelledOut(found),
  );
}

/** @param {string} text */
function isolatesArePaired(text) {
  let depth = 0;
  for (const [mark] of text.matchAll(ISOLATES)) {
    depth += mark === "\u2069" ? -1 : 1;
    if (depth < 0) return false;
  }
  return depth === 0;
}

/** @param {string} character */
function spelledOut(character) {
  if (character === "\n" || character === "\r") return JSON.stringify(character).slice(1, -1);
  const digits = Number(character.codePointAt(0)).toString(16);
  if (digits.length <= 2) return `\\x${digits.padStart(2, "0")}`;
  return digits.length <= 4 ? `\\u${digits.padStart(4, "0")}` : `\\U${digits.padStart(8, "0")}`;
}

/** @param {number} value */
export const number = (value) => value.toLocaleString("en");

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} base64 */
export const bytesOf = (base64) => Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0));

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @template {Element} E
 * @param {E} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(.../** @type {(Node | string)[]} */ (children.filter(Boolean)));
  return parent;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Child[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  return fill(made, ...children);
}

/** @param {string} text */
export const isolated = (text) => element("bdi", "", asWritten(text));

/** @param {string} text */
export const asLines = (text) => text.split(/\r?\n/).map(asWritten).join("\n");

/**
 * Our words, with board text between quotes. That text never turns the sentence round.
 * @param {string} text
 */
export function sentence(text) {
  const parts = text.split(/(')/).map((part) => (/[^ -~]/.test(part) ? isolated(part) : part));
  return element("span", "sentence", ...parts);
}

/**
 * @param {string} tone
 * @param {string} words
 */
export const badge = (tone, words) => element("span", `badge ${tone}`, words);

/**
 * A link to another view of this page.
 * @param {Record<string, string>} view
 * @param {Child[]} children
 */
export function link(view, ...children) {
  return Object.assign(element("a", "", ...children), { href: `#${new URLSearchParams(view)}` });
}

/** @param {string} label */
export const taskLink = (label) => link({ task: label }, isolated(label));

/**
 * An address that a board gives is a link only if it is a web address.
 * @param {string} text
 */
export function address(text) {
  if (!/^https?:\/\/[!-~]+$/.test(text)) return isolated(text);
  return Object.assign(element("a", "", text), { href: text, rel: "noreferrer nofollow" });
}

/**
 * @param {Child[]} items
 * @param {string} separator
 */
export const joined = (items, separator) =>
  items.filter(Boolean).flatMap((item, at) => (at ? [separator, item] : [item]));

/**
 * Each name with its values. A name that has none is left out.
 * @param {Record<string, Child | Child[]>} rows
 */
export function facts(rows) {
  const items = Object.entries(rows).flatMap(([name, value]) => {
    const values = [value].flat().filter(Boolean);
    return values.length ? [element("dt", "", name), element("dd", "", ...values)] : [];
  });
  return element("dl", "facts", ...items);
}
