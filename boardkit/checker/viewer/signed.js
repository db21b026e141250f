// A body's values as they were signed. `JSON.parse` would show 1.0 as 1, round a long integer, and
// move a key such as "2" to the front.

/**
 * A `word` is a number, true, false or null, as it was written.
 * @typedef {string | {word: string} | SignedList | SignedObject} Signed
 * @typedef {Signed[]} SignedList
 * @typedef {Map<string, Signed>} SignedObject
 *
 * @typedef {[text: string, look?: "string" | "lines"]} Piece With no look, it is JSON's own text.
 */

const TOKENS = /"[^"]*"|[[\]{}]|[^\s"[\]{},:]+/g;
// Indenting deep JSON all the way could make it sixty times as long.
const WIDEST_MARGIN = 16;
const READS_AS_NO_STRING =
  /^[\s"[{]|[^\S\n]$|^(?:true|false|null|NaN|-?Infinity|sealed|erased|[\P{L}eE]*)\s*$/u;

/**
 * @param {{json: string}} entry A reader has accepted it, so its JSON is well formed.
 * @returns {SignedObject}
 */
export function fieldsOf({ json }) {
  // With no quote inside a string, the pattern for one needs no backtracking.
  const tokens = json.replace(/\\./g, (pair) => (pair[1] === '"' ? "\\u0022" : pair));
  const found = tokens.matchAll(TOKENS);
  const next = () => found.next().value?.[0] ?? "}";
  /** @type {(token: string) => any} */
  const read = (token) => {
    if (token[0] === '"') return JSON.parse(token);
    if (token !== "[" && token !== "{") return { word: token };
    const items = [];
    for (let first = next(); first !== "]" && first !== "}"; first = next()) {
      items.push(token === "[" ? read(first) : [read(first), read(next())]);
    }
    return token === "[" ? items : new Map(items);
  };
  return read(next());
}

/**
 * A string that stands alone has quotes only if it could be taken for something else.
 * @param {Signed} value
 * @param {boolean} isIndented
 * @returns {Iterable<Piece>}
 */
export function piecesOf(value, isIndented) {
  const isBare =
    typeof value === "string" && !READS_AS_NO_STRING.test(value.replace(/\p{Cf}/gu, ""));
  return isBare ? [[value, "string"]] : jsonPieces(value, isIndented ? "\n" : "");
}

/**
 * What a search looks through.
 * @param {Signed} value
 */
export const inOneLine = (value) => Array.from(piecesOf(value, false), ([text]) => text).join("");

/**
 * @param {Signed} value
 * @param {string} margin What begins a new line, or "" for one line.
 * @returns {Generator<Piece>}
 */
function* jsonPieces(value, margin) {
  if (typeof value === "string") {
    if (value.trimEnd().includes("\n")) yield* [['"'], [value, "lines"], [`${margin.slice(1)}"`]];
    else yield* [['"'], [JSON.stringify(value).slice(1, -1), "string"], ['"']];
  } else if ("word" in value) {
    yield [value.word];
  } else {
    const [open, close] = Array.isArray(value) ? "[]" : "{}";
    const inner = margin && margin.length < WIDEST_MARGIN ? `${margin}  ` : "";
    let before = inner;
    yield [open];
    for (const [key, item] of value.entries()) {
      yield [before];
      if (typeof key === "string") yield* [...jsonPieces(key, ""), [": "]];
      yield* jsonPieces(item, inner);
      before = `,${inner || " "}`;
    }
    yield [inner && before !== inner ? margin + close : close];
  }
}
