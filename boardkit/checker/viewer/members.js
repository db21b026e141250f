// Who may write and who has, and where the board is kept.

import { address, badge, element, facts, number } from "./dom.js";
import { pagedList, table } from "./lists.js";

/** @import { Board } from "./board.js" */

/** @param {Board} board */
export function memberList({ given, names }) {
  const members = new Map(given.members.map((member) => [member.key, member]));
  /** @type {Map<string, number>} */
  const counts = new Map([...members.keys()].map((key) => [key, 0]));
  for (const { key } of given.entries) counts.set(key, (counts.get(key) ?? 0) + 1);
  const everyone = members.get("*")?.scopes ?? [];
  counts.delete("*");
  const rows = Array.from(counts, ([key, entries]) => {
    const scopes = (members.get(key)?.scopes ?? everyone).join(", ") || "revoked";
    const doubtFrom = members.get(key)?.doubtFrom;
    const doubt = doubtFrom == null ? "" : `in doubt from #${doubtFrom}`;
    return { key, entries, name: names.get(key) ?? "", scopes, doubt };
  });
  return pagedList({
    name: "members",
    rows: rows.sort((a, b) => b.entries - a.entries),
    pageRows: 10,
    searchText: ({ name, key, scopes, doubt }) => `${name} ${key} ${scopes} ${doubt}`,
    draw: (shown) => {
      const cells = shown.map(({ name, key, scopes, doubt, entries }) => [
        name,
        element(
          "span",
          "",
          scopes === "revoked" ? badge("error", scopes) : scopes,
          doubt && " ",
          doubt && badge("warning", doubt),
        ),
        element("code", "", key),
        number(entries),
      ]);
      const others = `Any other key has ${everyone.length ? everyone.join(", ") : "no scope"}.`;
      return [
        table("members", ["Name", "Scopes", "Key", "Entries"], cells),
        element("p", "quiet foot", others),
      ];
    },
  });
}

/**
 * The guards that the `open` names, and the moves that took effect. Null if there are neither.
 * @param {Board} board
 */
export function placeList({ given: { guards, quorum, moves } }) {
  if (!quorum && !moves.length) return null;
  const list = facts({
    Guards: guards.map((guard) => element("p", "", address(guard))),
    Quorum: quorum > 0 && (guards.length ? `${quorum} of ${guards.length}` : "cannot be met"),
    "Moved to": moves.map(({ to, index }) => element("p", "", address(to), `, by entry #${index}`)),
  });
  return element("div", "card padded", list);
}
