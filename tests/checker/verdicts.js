// Reads lines of JSON, {text, board, now}, and prints a line for each: the JavaScript reader's
// verdict, or {error, reason} if it has none. Give `base64` in place of `text` for any bytes.

import { NoVerdict } from "../../boardkit/checker/reader/errors.js";
import { verify } from "../../boardkit/checker/reader/verify.js";
import { jsonText } from "./stringify.js";

async function answer(line) {
  const { text, base64, board, now } = JSON.parse(line);
  try {
    return await verify(text ?? Buffer.from(base64, "base64"), { board, now });
  } catch (error) {
    if (error instanceof NoVerdict) return { error: error.message, reason: error.reason };
    throw error;
  }
}

// Some versions of `readline` also end a line at U+2028, which JSON may hold as it is.
async function* linesOf(stream) {
  let partial = "";
  for await (const chunk of stream.setEncoding("utf8")) {
    const lines = chunk.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop();
    yield* lines;
  }
  yield partial;
}

for await (const line of linesOf(process.stdin)) {
  if (!line.trim()) continue;
  // In ASCII, a line reads the same whatever the other side takes for its encoding and line ends.
  const ascii = jsonText(await answer(line)).replace(
    /[^ -~]/g,
    (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
  await new Promise((resolve) => process.stdout.write(`${ascii}\n`, resolve));
}
