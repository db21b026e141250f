// The viewer that the report and the checker share. It fills in templates/viewer.html.
// What follows the page's `#` picks the view, so each task and each post has a link of its own.

import { Board } from "./board.js";
import { byId, element, fill, link, number } from "./dom.js";
import { lockList } from "./locks.js";
import { memberList, placeList } from "./members.js";
import { postView, threadList } from "./posts.js";
import { labelView, taskList, taskView } from "./tasks.js";
import { Timeline } from "./timeline.js";

/** @import { Given } from "./board.js" */
/** @import { Child } from "./dom.js" */

// As in the style.
const PHONE = "(max-width: 40rem)";

/**
 * @param {string} id
 * @param {Child[]} parts
 */
export function fillSection(id, ...parts) {
  const section = byId(id);
  fill(section, section.firstElementChild, ...parts).hidden = !parts.some(Boolean);
}

/** @param {Board} board */
function fillTiles({ given, tasks, posts }) {
  const authors = new Set(given.entries.map(({ key }) => key)).size;
  /** @type {[number, string, string][]} */
  const tiles = [
    [given.frames, "frame", "timeline"],
    [tasks.size, "task", "tasks"],
    [posts.size, "post", "threads"],
    [authors, "author", "members"],
  ];
  const drawn = tiles.map(([count, noun, section]) => {
    const words = element("span", "", count === 1 ? noun : `${noun}s`);
    const tile = element(count ? "a" : "div", "tile", element("b", "", number(count)), words);
    return count ? Object.assign(tile, { href: `#${section}` }) : tile;
  });
  fill(byId("tiles"), ...drawn);
}

/**
 * @param {Board} board
 * @param {URLSearchParams} wanted
 */
function detailOf(board, wanted) {
  const [label, index] = [wanted.get("task"), wanted.get("post")];
  if (label === null && index === null) return null;
  const [task, post] = [board.tasks.get(label ?? ""), board.posts.get(Number(index))];
  if (task) return taskView(board, task);
  const history = label && board.histories.get(label);
  if (history) return labelView(board, label, history);
  if (post) return postView(board, post);
  return [element("h2", "", `This board has no such ${label === null ? "post" : "task"}`)];
}

/** @param {Given} given It has at least one entry. */
export function showBoard(given) {
  const board = new Board(given);
  const [overview, detail] = [byId("overview"), byId("detail")];
  byId("timeline").hidden = false;
  byId("about").toggleAttribute("open", !matchMedia(PHONE).matches);
  const [tasks, timeline] = [taskList(board), new Timeline(board)];
  fillTiles(board);
  fillSection("tasks", ...(board.tasks.size ? tasks.parts : []));
  fillSection("locks", lockList(board));
  fillSection("threads", board.posts.size > 0 && threadList(board));
  fillSection("members", memberList(board));
  fillSection("places", placeList(board));

  /**
   * Where the reader was before a task or a post was opened.
   * @type {{top: number, focus: HTMLElement} | null}
   */
  let left = null;
  window.onclick = ({ target }) => {
    const followed = target instanceof Element && target.closest("a");
    if (!followed) return;
    if (followed.closest("header")) left = null;
    else if (!overview.hidden) left = { top: scrollY, focus: followed };
    // A link to the view that is showing changes no address, but must still lead there.
    if (followed.href === location.href) route();
  };

  function route() {
    const wanted = new URLSearchParams(location.hash.slice(1));
    const [parts, status] = [detailOf(board, wanted), wanted.get("status")];
    const returning = overview.hidden;
    overview.hidden = parts !== null;
    detail.hidden = parts === null;
    fill(detail, ...(parts ? [element("p", "back", link({}, "← The whole board")), ...parts] : []));
    if (parts) {
      Object.assign(parts[0], { tabIndex: -1 }).focus({ preventScroll: true });
      return scrollTo(0, 0);
    }
    if (status) tasks.filter(status);
    if (returning) timeline.draw();
    if (returning && left) {
      left.focus.focus({ preventScroll: true });
      return scrollTo(0, left.top);
    }
    document.getElementById(status ? "tasks" : location.hash.slice(1))?.scrollIntoView();
  }
  window.onhashchange = route;
  window.onresize = () => timeline.draw();
  route();
}
