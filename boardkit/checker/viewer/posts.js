// Threads, and the view of one post.

import { jsonText } from "../reader/json.js";
import { author, inReadingOrder } from "./board.js";
import { badge, element, isolated, joined, link, number, paragraph } from "./dom.js";
import { pagedList } from "./lists.js";
import { attachment, indented } from "./values.js";

/** @import { Board, Post } from "./board.js" */

const DEEPEST_INDENT = 8;
const PAGE_POSTS = 50;
const LISTED_POST_CHARS = 2000;

/**
 * @param {Post} post
 * @param {string} words
 */
const postLink = ({ entry }, words) => link({ post: String(entry.index) }, words);

/**
 * @param {Post} post
 * @param {number} depth How far it is indented.
 */
function drawPost(post, depth, limit = LISTED_POST_CHARS) {
  const { index, name, key, at, body, box } = post.entry;
  const [text, data] = [body.text ?? "", body.data == null ? "" : indented(body.data)];
  /** @param {string} whole */
  const cut = (whole) =>
    whole.length > limit ? `${whole.slice(0, limit).toWellFormed()}…` : whole;
  const meta = [
    author(name, key),
    postLink(post, `#${index}`),
    element("time", "", at),
    post.parent && postLink(post.parent, `reply to #${post.parent.entry.index}`),
    depth > DEEPEST_INDENT && `${number(depth)} deep`,
  ];
  return element(
    "article",
    `post d${Math.min(depth, DEEPEST_INDENT)}`,
    element("p", "meta", ...joined(meta, " · ")),
    text && paragraph("p", cut(text)),
    data && paragraph("pre", cut(data)),
    Math.max(text.length, data.length) > limit &&
      element("p", "more", postLink(post, "Read the whole post")),
    body.file && attachment(body.file),
    box && element("p", "", badge("box", box)),
  );
}

/** @param {Post} post */
function searchText({ entry: { index, name, key, body, box } }) {
  const data = body.data == null ? "" : jsonText(body.data);
  const content = [body.text, body.file?.name, data, box];
  return [body.thread, `#${index}`, name, key.slice(0, 8), ...content].join(" ");
}

/** @param {Board} board */
export function threadList(board) {
  return pagedList({
    name: "posts",
    rows: [...board.threads.values()].flatMap(inReadingOrder),
    pageRows: PAGE_POSTS / 2,
    searchText,
    draw: (posts) =>
      posts.flatMap((post, at) => {
        const { thread } = post.entry.body;
        const isNew = thread !== posts[at - 1]?.entry.body.thread;
        return [isNew && element("h3", "thread", isolated(thread)), drawPost(post, post.depth)];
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
    searchText,
    draw: (posts) =>
      posts.map((each) => {
        const drawn = drawPost(each, each.depth);
        if (each === post) drawn.ariaCurrent = "true";
        return drawn;
      }),
  });
  return [
    element("h2", "", `Post #${index} in `, isolated(body.thread)),
    element("div", "card whole", drawPost(post, 0, Infinity)),
    ...(rows.length > 1 ? [element("h3", "", "In its thread"), thread] : []),
  ];
}
