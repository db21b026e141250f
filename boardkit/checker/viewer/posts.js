// Threads, and the view of one post.

import { isHex64, itemsIn } from "../reader/bodies.js";
import { author, inReadingOrder } from "./board.js";
import { badge, element, isolated, joined, link, number } from "./dom.js";
import { pagedList } from "./lists.js";
import { fieldsOf, inOneLine, piecesOf } from "./signed.js";
import { attachment, excerpt, WHOLE } from "./values.js";

/** @import { Board, Post } from "./board.js" */

const DEEPEST_INDENT = 8;
const PAGE_POSTS = 50;
const NAMED_ADDRESSEES = 100;
const IN_A_LIST = { chars: 2000, lines: 20 };

/**
 * @param {Post} post
 * @param {string} words
 */
const postLink = ({ entry }, words) => link({ post: String(entry.index) }, words);

/** @param {Post} post */
const addresseesOf = ({ entry }) => [...new Set(itemsIn(entry.body.to, isHex64))];

/** @param {Post} post */
const dataOf = ({ entry }) => ("data" in entry.body ? fieldsOf(entry).get("data") : undefined);

/**
 * @param {Board} board
 * @param {Post} post
 * @param {number} depth How far it is indented.
 */
function drawPost(board, post, depth, room = IN_A_LIST) {
  const { index, name, key, at, body, box } = post.entry;
  const [data, keys] = [dataOf(post), addresseesOf(post)];
  const parts = [
    body.text && excerpt("p", [[body.text, "string"]], room),
    data !== undefined && excerpt("pre", piecesOf(data, true), room),
  ].filter(Boolean);
  const to = keys.slice(0, NAMED_ADDRESSEES).map((each) => board.who(each));
  const more = keys.length > to.length && `${number(keys.length - to.length)} more`;
  const meta = [
    author(name, key),
    to.length > 0 && element("span", "to", "to ", ...joined([...to, more], ", ")),
    postLink(post, `#${index}`),
    element("time", "", at),
    post.parent && postLink(post.parent, `reply to #${post.parent.entry.index}`),
    depth > DEEPEST_INDENT && `${number(depth)} deep`,
  ];
  return element(
    "article",
    `post d${Math.min(depth, DEEPEST_INDENT)}`,
    element("p", "meta", ...joined(meta, " · ")),
    ...parts.map(({ node }) => node),
    parts.some(({ isCut }) => isCut) && element("p", "more", postLink(post, "Read the whole post")),
    body.file && attachment(body.file),
    box && element("p", "", badge("box", box)),
  );
}

/**
 * @param {Board} board
 * @param {Post} post
 */
function postText({ names }, post) {
  const [{ index, name, key, body, box }, data] = [post.entry, dataOf(post)];
  const to = addresseesOf(post).map((each) => `to ${names.get(each) ?? ""} ${each.slice(0, 8)}`);
  const content = [body.text, body.file?.name, data && inOneLine(data), box];
  return [body.thread, `#${index}`, name, key.slice(0, 8), ...to, ...content].join(" ");
}

/** @param {Board} board */
export function threadList(board) {
  return pagedList({
    name: "posts",
    rows: [...board.threads.values()].flatMap(inReadingOrder),
    pageRows: PAGE_POSTS / 2,
    searchText: (post) => postText(board, post),
    draw: (posts) =>
      posts.flatMap((post, at) => {
        const { thread } = post.entry.body;
        const isNew = thread !== posts[at - 1]?.entry.body.thread;
        const heading = isNew && element("h3", "thread", isolated(thread));
        return [heading, drawPost(board, post, post.depth)];
      }),
  });
}

/**
 * The whole of one post, and then its thread, turned to the page that it is on.
 * @param {Board} board
 * @param {Post} post
 */
export function postView(board, post) {
  const { index, body } = post.entry;
  const rows = inReadingOrder(board.threads.get(body.thread) ?? []);
  const thread = pagedList({
    name: "thread",
    rows,
    pageRows: PAGE_POSTS,
    startAt: rows.indexOf(post),
    searchText: (each) => postText(board, each),
    draw: (posts) =>
      posts.map((each) => {
        const drawn = drawPost(board, each, each.depth);
        if (each === post) drawn.ariaCurrent = "true";
        return drawn;
      }),
  });
  return [
    element("h2", "", `Post #${index} in `, isolated(body.thread)),
    element("div", "card whole", drawPost(board, post, 0, WHOLE)),
    ...(rows.length > 1 ? [element("h3", "", "In its thread"), thread] : []),
  ];
}
