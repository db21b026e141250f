// The timeline's controls: zooming, moving, and reading a mark, by pointer or by keyboard.

import { author, ranAnyway } from "./board.js";
import { badge, byId, element, fill, joined, link, taskLink } from "./dom.js";
import {
  BARS,
  CROWD,
  INCIDENTS,
  inView,
  Lanes,
  MARGIN,
  placeOf,
  SHAPES,
  shape,
  xOf,
} from "./lanes.js";
import { Marks } from "./marks.js";

/** @import { Board } from "./board.js" */
/** @import { Viewport } from "./lanes.js" */
/** @import { Mark } from "./marks.js" */

export class Timeline {
  #svg = byId("lanes");
  /** @type {Viewport} */
  #view = { axis: "log", from: 0, to: 1, left: 0, width: 1 };
  /**
   * The mark that was chosen. Its task is drawn over the others.
   * @type {Mark | undefined}
   */
  #chosen;
  #board;
  #marks;
  #lanes;

  /** @param {Board} board */
  constructor(board) {
    this.#board = board;
    this.#marks = new Marks(board.given.entries);
    this.#lanes = new Lanes(this.#marks, board.names, board.given.now);
    this.#svg.setAttribute("height", String(this.#lanes.height));
    this.#drawLegend();
    this.#listenToButtons();
    this.#listenToPointer();
    this.#listenToKeys();
    this.#showAll();
  }

  draw() {
    const [view, lanes, chosen] = [this.#view, this.#lanes, this.#chosen];
    if (!this.#svg.clientWidth) return;
    view.left = this.#svg.clientWidth < 600 ? 96 : 190;
    view.width = Math.max(50, this.#svg.clientWidth - view.left - MARGIN);
    const [shown, { bars }] = [this.#marks.all.filter((mark) => inView(view, mark)), this.#marks];
    this.#svg.classList.toggle("crowded", shown.length > CROWD);
    byId("thinned").hidden = shown.length <= CROWD;
    const faded = { class: chosen?.task ? "faded" : "" };
    fill(
      this.#svg,
      ...lanes.backdrop(view),
      shape("g", faded, ...lanes.activity(view, shown, bars)),
    );
    if (chosen?.task) {
      const its = shown.filter(({ task }) => task === chosen.task);
      const itsBars = bars.filter(({ start }) => start.task === chosen.task);
      this.#svg.append(...lanes.activity(view, its, itsBars));
    }
    if (chosen && inView(view, chosen)) {
      const cx = xOf(view, placeOf(view, chosen));
      this.#svg.append(shape("circle", { class: "chosen", cx, cy: chosen.y, r: 10 }));
    }
  }

  #wholeSpan() {
    let [low, high] = [Infinity, 0];
    for (const mark of this.#marks.all) {
      low = Math.min(low, placeOf(this.#view, mark));
      high = Math.max(high, placeOf(this.#view, mark));
    }
    const margin = Math.max(2, (high - low) / 80);
    return [low - margin, high + margin];
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  #zoomTo(from, to) {
    const [low, high] = this.#wholeSpan();
    const span = Math.min(high - low, Math.max(4, to - from));
    this.#view.from = Math.max(low, Math.min(high - span, (from + to - span) / 2));
    this.#view.to = this.#view.from + span;
    this.draw();
  }

  /** @param {number} factor */
  #zoomBy(factor, centre = (this.#view.from + this.#view.to) / 2) {
    const { from, to } = this.#view;
    this.#zoomTo(centre - (centre - from) * factor, centre + (to - centre) * factor);
  }

  #showAll() {
    this.#choose(undefined);
    const [low, high] = this.#wholeSpan();
    this.#zoomTo(low, high);
  }

  /** @param {Mark | undefined} mark */
  #choose(mark) {
    this.#chosen = mark;
    this.#describe(mark);
  }

  /** @param {Mark | undefined} mark */
  #describe(mark) {
    if (!mark) return void fill(byId("readout"));
    /** @param {Mark} each */
    const signed = ({ entry: { name, key, index, line, at } }) => [
      " by ",
      author(name, key),
      ` · #${index}, line ${line} · `,
      element("time", "", at),
    ];
    const { entry, task, first } = mark;
    const noun = task !== null && this.#board.isUnlistedLock(task) ? "lock " : "task ";
    const about = [
      element("b", "", SHAPES[mark.shape][1]),
      ranAnyway(entry) && badge("", "ran anyway"),
      task !== null && element("span", "", noun, taskLink(task)),
      mark.shape === "post" && link({ post: String(entry.index) }, "read it"),
      mark.shape === "steal" && element("span", "", "from ", this.#board.who(entry.body.from)),
    ];
    fill(
      byId("readout"),
      element("p", "", ...joined(about, " · ")),
      first && element("p", "", "First run", ...signed(first)),
      element("p", "", first ? "Run again" : "Signed", ...signed(mark)),
    );
  }

  #listenToButtons() {
    const incidents = this.#marks.all.filter((mark) => INCIDENTS.includes(mark.shape));
    let next = 0;
    byId("incident").hidden = !incidents.length;
    byId("incident").onclick = () => {
      const mark = incidents[next++ % incidents.length];
      const ends = [mark, mark.first ?? mark].map((each) => placeOf(this.#view, each));
      const [from, to] = ends.sort((a, b) => a - b);
      const margin = Math.max((to - from) / 4, this.#view.axis === "log" ? 40 : 2000);
      this.#choose(mark);
      this.#zoomTo(from - margin, to + margin);
    };
    byId("zoom-in").onclick = () => this.#zoomBy(0.5);
    byId("zoom-out").onclick = () => this.#zoomBy(2);
    byId("zoom-all").onclick = () => this.#showAll();
    const axis = /** @type {HTMLSelectElement} */ (byId("axis"));
    axis.value = "log";
    axis.onchange = () => {
      this.#view.axis = axis.value === "log" ? "log" : "clock";
      this.#showAll();
    };
  }

  #listenToKeys() {
    const { all } = this.#marks;
    this.#svg.onkeydown = (event) => {
      if (event.altKey || event.metaKey) return;
      if (event.key === "Enter") return byId("readout").querySelector("a")?.click();
      const at = this.#chosen ? all.indexOf(this.#chosen) : -1;
      const steps = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: all.length - 1 };
      const mark = all[new Map(Object.entries(steps)).get(event.key) ?? -1];
      if (!mark) return;
      event.preventDefault();
      this.#choose(mark);
      const [centre, half] = [placeOf(this.#view, mark), (this.#view.to - this.#view.from) / 2];
      if (inView(this.#view, mark)) this.draw();
      else this.#zoomTo(centre - half, centre + half);
    };
  }

  /** @param {MouseEvent} event */
  #pointer({ clientX, clientY }) {
    const box = this.#svg.getBoundingClientRect();
    return { x: clientX - box.left, y: clientY - box.top };
  }

  /** @param {number} x */
  #valueAt(x) {
    const { from, to, left, width } = this.#view;
    return from + ((x - left) / width) * (to - from);
  }

  /** @param {{x: number, y: number}} point */
  #markNear({ x, y }) {
    let nearest;
    let least = 9;
    for (const mark of this.#marks.all) {
      if (Math.abs(mark.y - y) > 8) continue;
      const away = Math.hypot(xOf(this.#view, placeOf(this.#view, mark)) - x, mark.y - y);
      const distance = away - (INCIDENTS.includes(mark.shape) ? 4 : 0);
      if (distance < least) [nearest, least] = [mark, distance];
    }
    return nearest;
  }

  #listenToPointer() {
    const [svg, view] = [this.#svg, this.#view];
    /** @type {{start: number, brush: Element} | null} */
    let drag = null;
    svg.onpointerdown = (event) => {
      const brush = svg.appendChild(shape("rect", { class: "brush", height: this.#lanes.height }));
      drag = { start: this.#pointer(event).x, brush };
      svg.setPointerCapture(event.pointerId);
    };
    svg.onpointermove = (event) => {
      const point = this.#pointer(event);
      if (!drag) return this.#describe(this.#markNear(point) ?? this.#chosen);
      drag.brush.setAttribute("x", String(Math.min(point.x, drag.start)));
      drag.brush.setAttribute("width", String(Math.abs(point.x - drag.start)));
    };
    svg.onpointercancel = () => {
      drag = null;
      this.draw();
    };
    svg.onpointerup = (event) => {
      if (!drag) return;
      const point = this.#pointer(event);
      const [from, to] = [drag.start, point.x].sort((a, b) => a - b);
      drag = null;
      if (to - from > 5) return this.#zoomTo(this.#valueAt(from), this.#valueAt(to));
      this.#choose(this.#markNear(point));
      this.draw();
    };
    svg.onwheel = (event) => {
      if (event.ctrlKey) {
        this.#zoomBy(event.deltaY > 0 ? 1.25 : 0.8, this.#valueAt(this.#pointer(event).x));
      } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
        const shift = (event.deltaX / view.width) * (view.to - view.from);
        this.#zoomTo(view.from + shift, view.to + shift);
      } else return;
      event.preventDefault();
    };
  }

  #drawLegend() {
    const used = new Set(this.#marks.all.map((mark) => mark.shape));
    /** @type {(name: string, d: string, words: string) => Node} */
    const key = (name, d, words) =>
      element("span", "", shape("svg", {}, shape("path", { class: name, d })), words);
    const bars = Object.entries(this.#marks.bars.length ? BARS : {});
    fill(
      byId("legend"),
      ...bars.map(([name, words]) => key(name, "M1 4h19v8H1z", words)),
      ...Object.entries(SHAPES)
        .filter(([name]) => used.has(name))
        .map(([name, [outline, words]]) => key(name, `M11 8${outline}`, words)),
    );
  }
}
