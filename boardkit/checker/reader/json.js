// Section 3: JSON as the format reads it.
//
// `JSON.parse` would hide duplicate keys, round big integers and lose the difference between 1 and
// 1.0. Here a number with no fraction or exponent is a bigint, and any other is a number.

/**
 * @typedef {null | boolean | string | number | bigint | JsonList | JsonObject} Json
 * @typedef {Json[]} JsonList
 * @typedef {{[key: string]: Json}} JsonObject
 */

const BODY_DEPTH = 64;
const NUMBER_CHARS = 100;
const JSON_SPACE = /[ \t\n\r]*/y;
const JSON_WORD = /true|false|null|-?(?:0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?/y;

/** A body breaks the format. The message ends the sentence "its body …". */
export class Malformed extends Error {}

/**
 * @param {string} text
 * @throws {Malformed}
 */
export function parseJson(text) {
  return new JsonParser(text).whole();
}

/**
 * @param {unknown} value
 * @returns {value is JsonObject}
 */
export function isJsonObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/**
 * A text that two parsed values share just when the format calls them equal.
 * @param {Json} value
 * @returns {string}
 */
export function canonicalJson(value) {
  if (typeof value === "bigint") return String(value);
  if (typeof value === "number") return Object.is(value, -0) ? "-0f" : `${value}f`;
  if (Array.isArray(value)) return `[${value.map(canonicalJson).join()}]`;
  if (!isJsonObject(value)) return JSON.stringify(value);
  const keys = Object.keys(value).sort();
  return `{${keys.map((key) => `${JSON.stringify(key)}:${canonicalJson(value[key])}`).join()}}`;
}

/**
 * A parsed value for callers: only the integers that a number would round stay bigints.
 * @param {Json} value
 * @returns {Json}
 */
export function plainJson(value) {
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : value;
  if (Array.isArray(value)) return value.map(plainJson);
  if (!isJsonObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, plainJson(item)]));
}

class JsonParser {
  #text;
  #at = 0;

  /** @param {string} text */
  constructor(text) {
    this.#text = text;
  }

  whole() {
    const value = this.#value(1);
    if (this.#peek() !== "") throw new Malformed("is not JSON");
    return value;
  }

  /**
   * @param {number} depth
   * @returns {Json}
   */
  #value(depth) {
    const first = this.#peek();
    if (first === '"') return this.#string();
    if (first !== "{" && first !== "[") return this.#word();
    if (depth > BODY_DEPTH) throw new Malformed(`is nested over ${BODY_DEPTH} deep`);
    this.#at++;
    return first === "{" ? this.#object(depth) : this.#list(depth);
  }

  /** @param {number} depth */
  #object(depth) {
    if (this.#take("}")) return {};
    /** @type {Map<string, Json>} */
    const fields = new Map();
    do {
      const key = this.#string();
      if (fields.has(key)) throw new Malformed("has a duplicate key");
      this.#expect(":");
      fields.set(key, this.#value(depth + 1));
    } while (this.#take(","));
    this.#expect("}");
    // Unlike assignment, this makes `__proto__` a field like any other.
    return Object.fromEntries(fields);
  }

  /** @param {number} depth */
  #list(depth) {
    /** @type {JsonList} */
    const items = [];
    if (this.#take("]")) return items;
    do {
      items.push(this.#value(depth + 1));
    } while (this.#take(","));
    this.#expect("]");
    return items;
  }

  #string() {
    this.#expect('"');
    const start = this.#at - 1;
    while (this.#at < this.#text.length && this.#text[this.#at] !== '"') {
      this.#at += this.#text[this.#at] === "\\" ? 2 : 1;
    }
    /** @type {string} */
    let string;
    try {
      string = JSON.parse(this.#text.slice(start, ++this.#at));
    } catch {
      throw new Malformed("is not JSON");
    }
    if (!string.isWellFormed()) throw new Malformed("has a lone surrogate");
    return string;
  }

  /** A number, true, false or null. */
  #word() {
    JSON_WORD.lastIndex = this.#at;
    const match = JSON_WORD.exec(this.#text);
    if (!match) throw new Malformed("is not JSON");
    const [word, fraction, exponent] = match;
    this.#at += word.length;
    if (word === "null") return null;
    if (word === "true" || word === "false") return word === "true";
    if (word.length > NUMBER_CHARS) {
      throw new Malformed(`has a number of over ${NUMBER_CHARS} characters`);
    }
    if (!fraction && !exponent) return BigInt(word);
    if (!Number.isFinite(Number(word))) throw new Malformed("has a number that overflows a double");
    return Number(word);
  }

  /** The next character that is not white space, or "" at the end. */
  #peek() {
    if (this.#text.charCodeAt(this.#at) <= 0x20) {
      JSON_SPACE.lastIndex = this.#at;
      JSON_SPACE.test(this.#text);
      this.#at = JSON_SPACE.lastIndex;
    }
    return this.#text.charAt(this.#at);
  }

  /** @param {string} character */
  #take(character) {
    const found = this.#peek() === character;
    if (found) this.#at++;
    return found;
  }

  /** @param {string} character */
  #expect(character) {
    if (!this.#take(character)) throw new Malformed("is not JSON");
  }
}
