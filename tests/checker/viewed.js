// As verdicts.js, but it prints what the checker page would show: statuses, marks and leases.

import { createInterface } from "node:readline";
import { standingsOf } from "../../boardkit/checker/page/standing.js";
import { verify } from "../../boardkit/checker/reader/verify.js";
import { Marks } from "../../boardkit/checker/viewer/marks.js";

for await (const line of createInterface({ input: process.stdin })) {
  const { base64, board, now } = JSON.parse(line);
  const entries = [];
  const onEntry = (entry) => entries.push(entry);
  const verdict = await verify(Buffer.from(base64, "base64"), { board, now, onEntry });
  const tasks = standingsOf(verdict, entries);
  const { all, bars } = new Marks(entries);
  const held = bars.filter(({ end }) => !end).map(({ start, until }) => [start.task, until]);
  const marks = all.map(({ entry, shape }) => [entry.line, shape]);
  console.log(JSON.stringify({ tasks, marks, held }));
}
