// A lane for each agent. A row's marks of one shape are a single SVG path, with at most one of
// them to a spot, so the document stays small at any number of entries.

const MOST_LANES = 60;
const MOST_ROWS = 4;
const CROWD = 3000;
const NAMES_WIDTH = 190;
const AXIS_HEIGHT = 26;
const MARGIN = 16;
const INCIDENTS = ["double", "unclaimed", "repeat"];

const circle = (r) => `m${-r} 0a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
// In the order of drawing, so that incidents lie on top. Each: its outline, and its words.
const SHAPES = {
  other: ["m0 -1v2", "other entry"],
  post: ["m0 -3v6", "post"],
  added: ["m-3 0h6m-3 -3v6", "task added"],
  void: ["m-2.5 -2.5h5v5h-5z", "move with no effect"],
  lost: [circle(2.5), "claim lost"],
  renew: ["m0 -4v8", "renewal"],
  claim: ["m-1 -5h2.5v10h-2.5z", "claim won"],
  release: ["m-3 -4l4 4l-4 4", "release"],
  done: [circle(3.2), "done"],
  fail: ["m-3 -3l6 6m0 -6l-6 6", "fail"],
  resolve: ["m-3.5 -3.5h7v7h-7z", "resolve"],
  steal: ["m0 -5l5 5l-5 5l-5 -5z", "steal"],
  repeat: [circle(5), "repeated execution"],
  unclaimed: ["m0 -6l6.5 11h-13z", "unclaimed execution"],
  double: [circle(7) + "m2.5 0a4.5 4.5 0 1 1 9 0a4.5 4.5 0 1 1 -9 0m4.5 0" + circle(3), "double execution"],
};
const BARS = { lease: "lease", lapsed: "lease ran out" };

const marks = data.marks.map(([index, line, at, agent, shape, task, other, atFault]) => (
  { index, line, at, agent, shape, task, other, atFault, row: 0 }
));
const bars = data.bars.map(([task, start, renewed, end, until, outcome]) => (
  { task, start: marks[start], renewed: marks[renewed], end: marks[end], until, outcome }
));
const incidents = marks.filter((mark) => INCIDENTS.includes(mark.shape));
const svg = document.getElementById("lanes");
const readout = document.getElementById("readout");
const view = { axis: "log", from: 0, to: 1, task: -1, incident: -1 };
const agentName = (agent) => data.agents[agent].join(" ");

// With too many agents, those in incidents and then the busiest keep lanes of their own.
function layOutLanes() {
  const agents = data.agents.map((_, agent) => ({ agent, weight: 0, accused: false }));
  for (const mark of marks) agents[mark.agent].weight += 1;
  for (const mark of incidents) {
    agents[mark.agent].weight += marks.length;
    agents[mark.agent].accused ||= mark.atFault;
    if (mark.other >= 0) agents[marks[mark.other].agent].weight += marks.length;
  }
  agents.sort((a, b) => b.weight - a.weight);
  const rest = agents.length > MOST_LANES ? agents.splice(MOST_LANES - 1) : [];
  const lanes = agents.map(({ agent, accused }) => ({ name: data.agents[agent], accused, agents: [agent] }));
  lanes.sort((a, b) => b.accused - a.accused || a.name[0].localeCompare(b.name[0], "en", { numeric: true }));
  if (rest.length) lanes.push({ name: [`${number(rest.length)} others`, ""], agents: rest.map((each) => each.agent) });
  const laneOf = [];
  for (const lane of lanes) {
    lane.busyUntil = [-1];
    for (const agent of lane.agents) laneOf[agent] = lane;
  }
  // Leases that one agent holds at once go in rows of its lane.
  for (const { start, renewed, end } of bars) {
    const { busyUntil } = laneOf[start.agent];
    const free = busyUntil.findIndex((until) => until < start.index);
    start.row = renewed.row = free >= 0 ? free : Math.min(busyUntil.length, MOST_ROWS - 1);
    if (end?.agent === start.agent) end.row = start.row;
    busyUntil[start.row] = end ? end.index : Infinity;
  }
  const padding = lanes.length > 20 ? 3 : 14;
  let top = AXIS_HEIGHT;
  for (const lane of lanes) {
    Object.assign(lane, { top, firstRow: top + padding / 2 + 6, height: 12 * lane.busyUntil.length + padding });
    top += lane.height;
  }
  for (const mark of marks) mark.y = laneOf[mark.agent].firstRow + 12 * mark.row;
  return { lanes, laneOf, height: top + 6 };
}
const { lanes, laneOf, height } = layOutLanes();

const place = (mark) => (view.axis === "log" ? mark.index : mark.at);
const plotWidth = () => Math.max(50, svg.clientWidth - NAMES_WIDTH - MARGIN);
const valueAt = (x) => view.from + ((x - NAMES_WIDTH) / plotWidth()) * (view.to - view.from);
function scale() {
  const factor = plotWidth() / (view.to - view.from);
  return (value) => Math.round(NAMES_WIDTH + (value - view.from) * factor);
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// Where a lease was held, and where it had run out: [start, lapse, end].
function extent({ start, renewed, end, until, outcome }) {
  const ranOut = outcome === "takeover" || (end ? end.at : data.now) >= until;
  if (view.axis === "log") {
    const last = end ? end.index : marks.at(-1).index + 1;
    return [start.index, ranOut ? renewed.index : last, last];
  }
  const last = Math.max(start.at, end ? end.at : data.now);
  return [start.at, Math.min(until, last), last];
}

// Outlines by class and by row. Each spot of a row takes one outline of a class.
function sketch() {
  const names = [...Object.keys(BARS), "steal-link", "repeat-link", "double-link", ...Object.keys(SHAPES)];
  const layers = new Map(names.map((name) => [name, new Map()]));
  return {
    add(name, y, spot, outline) {
      const rows = layers.get(name);
      if (!rows.has(y)) rows.set(y, new Map());
      if (!rows.get(y).has(spot)) rows.get(y).set(spot, outline());
    },
    paths: () =>
      [...layers].flatMap(([name, rows]) =>
        [...rows.values()].map((spots) => shape("path", { class: name, d: [...spots.values()].join("") })),
      ),
  };
}

const inView = (mark) => place(mark) >= view.from && place(mark) <= view.to;

function activity(someMarks, someBars) {
  const x = scale();
  const right = NAMES_WIDTH + plotWidth();
  const clamp = (value) => Math.max(NAMES_WIDTH, Math.min(right, x(value)));
  const grain = someMarks.length > CROWD ? 16 : 2;
  const drawing = sketch();
  const labels = new Map();
  for (const bar of someBars) {
    const [start, lapse, end] = extent(bar).map(clamp);
    const { y } = bar.start;
    for (const [name, from, to] of [["lease", start, lapse], ["lapsed", lapse, end]]) {
      const spot = Math.floor(from / grain) * 65536 + Math.floor(to / grain);
      if (to > from) drawing.add(name, y, spot, () => `M${from} ${y - 5}H${to}v10H${from}z`);
    }
    const label = data.labels[bar.task];
    if (end - start > 6 * label.length + 14) {
      labels.set(`${start >> 6} ${y}`, [{ class: "task", x: start + 6, y: y + 3 }, label]);
    }
  }
  for (const mark of someMarks) {
    const at = x(place(mark));
    const add = (name, outline) =>
      drawing.add(name, mark.y, Math.floor(at / grain), () => `M${at} ${mark.y}${outline}`);
    add(mark.shape, SHAPES[mark.shape][0]);
    if (mark.shape === "steal") {
      add("steal-link", `V${laneOf[mark.other].firstRow}${circle(1.5)}`);
    } else if (mark.other >= 0) {
      const first = marks[mark.other];
      const ring = inView(first) ? circle(6) : "";
      add(`${mark.shape}-link`, `C${at} ${first.y} ${at} ${first.y} ${clamp(place(first))} ${first.y}${ring}`);
    }
  }
  return [...drawing.paths(), ...[...labels.values()].map((label) => shape("text", ...label))];
}

function axisLabel(value, step) {
  if (view.axis === "log") return `#${number(value)}`;
  const time = new Date(value).toISOString().replace("T", " ");
  return step < 1000 ? time.slice(11, 23) : step < 3.6e6 ? time.slice(11, 19) : time.slice(0, 16);
}

function backdrop() {
  const x = scale();
  const parts = lanes.flatMap((lane, at) => [
    ...(at % 2 ? [] : [shape("rect", { class: "stripe", y: lane.top, width: "100%", height: lane.height })]),
    shape(
      "text",
      { class: lane.accused ? "lane accused" : "lane", x: MARGIN, y: lane.firstRow + 4 },
      lane.name[0].length > 14 ? `${lane.name[0].slice(0, 13)}…` : lane.name[0],
      shape("title", {}, lane.name.join(" ")),
    ),
    shape("text", { x: NAMES_WIDTH - 10, y: lane.firstRow + 4, "text-anchor": "end" }, lane.name[1]),
  ]);
  const least = Math.max(1, ((view.to - view.from) * 110) / plotWidth());
  const power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].map((each) => each * power).find((each) => each >= least);
  for (let value = Math.max(0, Math.ceil(view.from / step) * step); value <= view.to; value += step) {
    parts.push(shape("path", { class: "grid", d: `M${x(value)} ${AXIS_HEIGHT - 4}V${height}` }));
    parts.push(shape("text", { x: x(value), y: 17, "text-anchor": "middle" }, axisLabel(value, step)));
  }
  return parts;
}

function draw() {
  const shown = marks.filter(inView);
  const followed = (each) => each.task === view.task;
  const crowded = shown.length > CROWD;
  svg.classList.toggle("crowded", crowded);
  document.getElementById("thinned").hidden = !crowded;
  svg.replaceChildren(
    ...backdrop(),
    shape("g", view.task >= 0 ? { class: "faded" } : {}, ...activity(shown, bars)),
    ...(view.task >= 0 ? activity(shown.filter(followed), bars.filter(followed)) : []),
  );
}

function wholeSpan() {
  const low = marks.reduce((least, mark) => Math.min(least, place(mark)), Infinity);
  const high = marks.reduce((most, mark) => Math.max(most, place(mark)), 0);
  const margin = Math.max(2, (high - low) / 80);
  return [low - margin, high + margin];
}

function zoomTo(from, to) {
  const [low, high] = wholeSpan();
  const span = Math.min(high - low, Math.max(4, to - from));
  view.from = Math.max(low, Math.min(high - span, (from + to - span) / 2));
  view.to = view.from + span;
  draw();
}

function zoomBy(factor, centre = (view.from + view.to) / 2) {
  zoomTo(centre - (centre - view.from) * factor, centre + (view.to - centre) * factor);
}

function describe(mark) {
  if (!mark) return readout.replaceChildren();
  const parts = [element("b", "", SHAPES[mark.shape][1]), ` by ${agentName(mark.agent)}`];
  if (mark.task >= 0) parts.push(" · task ", element("bdi", "", data.labels[mark.task]));
  if (mark.shape === "steal") parts.push(` · from ${agentName(mark.other)}`);
  else if (mark.other >= 0) parts.push(` · first done by ${agentName(marks[mark.other].agent)}`);
  readout.replaceChildren(...parts, ` · #${mark.index}, line ${mark.line} · ${new Date(mark.at).toISOString()}`);
}

function pointer(event) {
  const box = svg.getBoundingClientRect();
  return [event.clientX - box.left, event.clientY - box.top];
}

function markNear([left, top]) {
  const x = scale();
  let nearest;
  let least = 9;
  for (const mark of marks) {
    if (Math.abs(mark.y - top) > 8) continue;
    const distance = Math.hypot(x(place(mark)) - left, mark.y - top) - (INCIDENTS.includes(mark.shape) ? 4 : 0);
    if (distance < least) [nearest, least] = [mark, distance];
  }
  return nearest;
}

let drag;
svg.onpointerdown = (event) => {
  drag = { start: pointer(event)[0], brush: svg.appendChild(shape("rect", { class: "brush", height })) };
  svg.setPointerCapture(event.pointerId);
};
svg.onpointermove = (event) => {
  if (!drag) return describe(markNear(pointer(event)));
  const [x] = pointer(event);
  drag.brush.setAttribute("x", Math.min(x, drag.start));
  drag.brush.setAttribute("width", Math.abs(x - drag.start));
};
svg.onpointercancel = () => {
  drag = undefined;
  draw();
};
svg.onpointerup = (event) => {
  if (!drag) return;
  const ends = [drag.start, pointer(event)[0]].sort((a, b) => a - b);
  drag = undefined;
  if (ends[1] - ends[0] > 5) return zoomTo(...ends.map(valueAt));
  const mark = markNear(pointer(event));
  view.task = mark ? mark.task : -1;
  describe(mark);
  draw();
};
svg.onwheel = (event) => {
  if (event.ctrlKey) {
    zoomBy(event.deltaY > 0 ? 1.25 : 0.8, valueAt(pointer(event)[0]));
  } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
    const shift = (event.deltaX / plotWidth()) * (view.to - view.from);
    zoomTo(view.from + shift, view.to + shift);
  } else return;
  event.preventDefault();
};

function showAll() {
  view.task = -1;
  zoomTo(...wholeSpan());
}

function showNextIncident() {
  view.incident = (view.incident + 1) % incidents.length;
  const mark = incidents[view.incident];
  const ends = [mark, marks[mark.other] ?? mark].map(place).sort((a, b) => a - b);
  const margin = Math.max((ends[1] - ends[0]) / 4, view.axis === "log" ? 40 : 2000);
  view.task = mark.task;
  zoomTo(ends[0] - margin, ends[1] + margin);
  describe(mark);
}

const control = (id) => document.getElementById(id);
control("zoom-in").onclick = () => zoomBy(0.5);
control("zoom-out").onclick = () => zoomBy(2);
control("zoom-all").onclick = showAll;
control("incident").onclick = showNextIncident;
control("incident").hidden = !incidents.length;
control("axis").onchange = ({ target }) => {
  view.axis = target.value;
  showAll();
};

const used = new Set(marks.map((mark) => mark.shape));
const key = (name, d, words) => element("span", "", shape("svg", {}, shape("path", { class: name, d })), words);
control("legend").append(
  ...Object.entries(bars.length ? BARS : {}).map(([name, words]) => key(name, "M1 4h19v8H1z", words)),
  ...Object.entries(SHAPES)
    .filter(([name]) => used.has(name))
    .map(([name, [outline, words]]) => key(name, `M11 8${outline}`, words)),
);
svg.setAttribute("height", height);
control("timeline").hidden = false;
showAll();
window.onresize = draw;
