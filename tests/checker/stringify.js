import { isJsonObject } from "../../boardkit/checker/reader/json.js";

/** `JSON.stringify` for a verdict or a body, which may hold bigints. */
export function jsonText(value) {
  if (typeof value === "bigint") return String(value);
  // Written out in full, a large double would be read back as an integer of another value.
  if (typeof value === "number" && Math.abs(value) >= 2 ** 53) return value.toExponential();
  if (Array.isArray(value)) return `[${value.map(jsonText).join()}]`;
  if (!isJsonObject(value)) return JSON.stringify(value);
  const fields = Object.entries(value);
  return `{${fields.map(([key, item]) => `${JSON.stringify(key)}:${jsonText(item)}`).join()}}`;
}
