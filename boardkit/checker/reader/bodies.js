// Section 3: from an entry's joined pieces to a body whose fields fit its kind.

import { toUtf8 } from "./bytes.js";
import { firstCharacters, NAME_FORM, UUID_FORM } from "./frames.js";
import { isJsonObject, Malformed, parseJson } from "./json.js";

/** @import { Json, JsonObject } from "./json.js" */
/** @typedef {(value: Json | undefined) => boolean} FieldForm */

const BODY_BYTES = 16 * 1024 * 1024;
const LABEL_CHARS = 200;
const DURATION_SECONDS = 604_800;

// A byte order mark is kept, so that it fails as JSON.
const STRICT_UTF8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** @param {string} pattern */
function textLike(pattern) {
  const whole = new RegExp(`^(?:${pattern})$`);
  return (/** @type {unknown} */ value) => typeof value === "string" && whole.test(value);
}

/** @type {(least: number, most?: number) => FieldForm} */
export const integerIn =
  (least, most = Number.MAX_SAFE_INTEGER) =>
  (value) =>
    typeof value === "bigint" && value >= least && value <= most;

/** @type {(form: FieldForm) => FieldForm} */
const optional = (form) => (value) => value === undefined || value === null || form(value);

/** @type {(form: FieldForm) => FieldForm} */
const listOf = (form) => (value) => Array.isArray(value) && value.every(form);

/** @type {(forms: Record<string, FieldForm>) => FieldForm} */
const objectWith = (forms) => (value) => isJsonObject(value) && !firstMisfit(value, forms);

/** @type {FieldForm} */
const isString = (value) => typeof value === "string";

/** @type {FieldForm} */
export const isLabel = (value) =>
  typeof value === "string" && value !== "" && firstCharacters(value, LABEL_CHARS) === value;

/** A key, or a hash. */
export const isHex64 = textLike("[0-9a-f]{64}");
export const isUuid = textLike(UUID_FORM);

/**
 * The items of one of section 7's lists. A field of another form counts as absent, and has none.
 * @param {Json | undefined} field
 * @param {FieldForm} form One that only strings have.
 */
export const itemsIn = (field, form) => /** @type {string[]} */ (listOf(form)(field) ? field : []);

/**
 * The table of section 3. A field that takes any value is left out.
 * @type {Record<string, Record<string, FieldForm>>}
 */
const FIELDS_BY_KIND = {
  open: { access: textLike("public|members|private"), title: optional(isString) },
  grant: {
    key: (value) => value === "*" || isHex64(value),
    scopes: listOf(isString),
    name: optional(textLike(NAME_FORM)),
  },
  post: {
    thread: isLabel,
    reply_to: optional(objectWith({ key: isHex64, id: isUuid })),
    text: optional(isString),
    file: optional(objectWith({ name: isString, base64: isString })),
  },
  task: {
    task: isLabel,
    safety: optional(textLike("once|idempotent|checkpointed")),
    for: optional(isHex64),
    after: optional(listOf(isLabel)),
    needs: optional(listOf(isLabel)),
    priority: optional(integerIn(-1000, 1000)),
    max_attempts: optional(integerIn(1, 1000)),
    cooldown: optional(integerIn(0, DURATION_SECONDS)),
  },
  claim: { task: isLabel, attempt: integerIn(1), lease: integerIn(1, DURATION_SECONDS) },
  renew: { task: isLabel, claim: isUuid },
  done: { task: isLabel, claim: optional(isUuid) },
  fail: {
    task: isLabel,
    claim: optional(isUuid),
    error: optional(isString),
    final: optional((value) => typeof value === "boolean"),
  },
  release: { task: isLabel, claim: isUuid, to: optional(isHex64) },
  steal: { task: isLabel, from: isHex64 },
  resolve: {
    task: isLabel,
    attempt: integerIn(0),
    outcome: textLike("requeue|done|cancel"),
    to: optional(isHex64),
    reason: optional(isString),
  },
};

/**
 * The body with its JSON text, or why it is malformed.
 * @param {string} kind
 * @param {string} joined
 * @returns {{body: JsonObject, json: string} | Malformed}
 */
export function readBody(kind, joined) {
  try {
    // No UTF-16 unit takes over three bytes, so most bodies need no measuring.
    if (joined.length * 3 > BODY_BYTES && toUtf8(joined).length > BODY_BYTES) {
      return new Malformed("is over 16 MiB");
    }
    const json = joined.startsWith("{") ? joined : fromBase64Text(joined);
    const body = parseJson(json);
    if (!isJsonObject(body)) return new Malformed("is not a JSON object");
    const misfit = Object.hasOwn(FIELDS_BY_KIND, kind) && firstMisfit(body, FIELDS_BY_KIND[kind]);
    return misfit ? new Malformed(`has a missing or wrong "${misfit}"`) : { body, json };
  } catch (error) {
    if (error instanceof Malformed) return error;
    throw error;
  }
}

/**
 * @param {JsonObject} object
 * @param {Record<string, FieldForm>} forms
 */
function firstMisfit(object, forms) {
  return Object.keys(forms).find((field) => !forms[field](object[field]));
}

/** @param {string} encoded */
function fromBase64Text(encoded) {
  try {
    const binary = atob(encoded);
    // `atob` forgives spaces, missing padding and spare bits, none of which `btoa` writes.
    if (btoa(binary) === encoded) {
      const bytes = new Uint8Array(binary.length).map((_, at) => binary.charCodeAt(at));
      return STRICT_UTF8.decode(bytes);
    }
  } catch {
    // It is not base64, or not UTF-8.
  }
  throw new Malformed("is neither a JSON object nor the base64 of one");
}
