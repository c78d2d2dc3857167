// Draws a run's steps. The layout is dagre's: dagre.esm.js is @dagrejs/dagre 3.1.5, as published.

import "./console.js";
import { Graph, layout } from "./dagre.esm.js";

const BOX_HEIGHT = 54;
const LABEL_HEIGHT = 18;
const TEXT_INSET = 27;
const STATE_WIDTH = 76; // the same for every state, so that boxes stay put as a run goes on
const LOOP_WIDTH = 18;
const SMALLEST_SCALE = 0.88; // a graph that is still too wide scrolls

function add(parent, tag, attributes = {}, text = "") {
  const element = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

function widthOf(canvas, text, kind = "") {
  const probe = add(canvas, "text", { class: kind }, text);
  const width = probe.getComputedTextLength();
  probe.remove();
  return Math.ceil(width);
}

const shorten = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);

// Verdicts that lead the same way share one arrow.
function merged(edges) {
  const found = new Map();
  for (const edge of edges) {
    const key = `${edge.source} ${edge.target}`;
    const label = [found.get(key)?.label, edge.label].filter(Boolean).join(" / ");
    found.set(key, { ...edge, label });
  }
  return [...found.values()];
}

// Dagre is given numbers for names, and loops turned round, so that steps keep their order.
function arrange(canvas, steps, edges) {
  const graph = new Graph({ multigraph: true }).setGraph({ nodesep: 20, edgesep: 14, ranksep: 54, marginx: 14, marginy: 16 });
  const keys = new Map(steps.map((step, index) => [step.id, `step${index}`]));
  for (const step of steps) {
    const doer = shorten(step.doer, 24);
    const boxWidth = TEXT_INSET + 12 + Math.max(widthOf(canvas, step.id), STATE_WIDTH + widthOf(canvas, doer, "note"));
    const ownLoop = edges.find((edge) => edge.source === step.id && edge.target === step.id);
    const beside = ownLoop ? LOOP_WIDTH + 6 + widthOf(canvas, ownLoop.label, "note") : 0;
    graph.setNode(keys.get(step.id), { step, doer, ownLoop, boxWidth, width: boxWidth + 2 * beside, height: BOX_HEIGHT });
  }
  for (const [index, edge] of edges.entries()) {
    if (edge.source === edge.target) continue;
    const [upper, lower] = edge.loop ? [edge.target, edge.source] : [edge.source, edge.target];
    const size = edge.label ? { width: widthOf(canvas, edge.label, "note") + 8, height: LABEL_HEIGHT } : {};
    graph.setEdge(keys.get(upper), keys.get(lower), { edge, ...size, labelpos: "c", weight: edge.loop ? 1 : 4 }, `edge${index}`);
  }
  layout(graph);
  return graph;
}

// Where an arrow meets a box. The arrows on one side are spread in the order in which they leave.
function port(graph, name, side, own) {
  const box = graph.node(name);
  const nearest = (line) => line.points.at(side > 0 ? 1 : -2).x;
  const lines = (side > 0 ? graph.outEdges(name) : graph.inEdges(name)).map((each) => graph.edge(each));
  const place = lines.sort((a, b) => nearest(a) - nearest(b)).indexOf(own) + 1;
  return { x: box.x + box.boxWidth * (place / (lines.length + 1) - 0.5), y: box.y + side * (BOX_HEIGHT / 2 + 1) };
}

// An arrow runs straight past each row of boxes or labels, and bends only in the gaps between them.
function pathOf(graph, ends, rowHeights) {
  const line = graph.edge(ends);
  const [start, end] = [port(graph, ends.v, 1, line), port(graph, ends.w, -1, line)];
  const passes = line.points.slice(1, -1).flatMap(({ x, y }) => {
    const half = (rowHeights.get(y) ?? 0) / 2;
    return half ? [{ x, y: y - half }, { x, y: y + half }] : [{ x, y }];
  });
  const points = [{ x: start.x, y: start.y + 6 }, ...passes, { x: end.x, y: end.y - 6 }];
  const curves = points.slice(1).map((to, index) => {
    const middle = (points[index].y + to.y) / 2;
    return `C${points[index].x} ${middle} ${to.x} ${middle} ${to.x} ${to.y}`;
  });
  return `M${start.x} ${start.y}v6${curves.join("")}v6`;
}

function drawArrows(canvas, graph) {
  const labelled = graph.edges().map((ends) => graph.edge(ends)).filter((line) => line.edge.label);
  const rowHeights = new Map([...labelled, ...graph.nodes().map((name) => graph.node(name))].map(({ y, height }) => [y, height]));
  for (const ends of graph.edges()) {
    const { loop } = graph.edge(ends).edge;
    const head = { [loop ? "marker-start" : "marker-end"]: "url(#head)" };
    add(canvas, "path", { class: loop ? "arrow goes-round" : "arrow", d: pathOf(graph, ends, rowHeights), ...head });
  }
  for (const { edge, x, y, width } of labelled) {
    const label = add(canvas, "g", { class: "verdict-label" });
    add(label, "rect", { x: x - width / 2, y: y - LABEL_HEIGHT / 2, width, height: LABEL_HEIGHT, rx: 4 });
    add(label, "text", { class: "note", x, y: y + 4, "text-anchor": "middle" }, edge.label);
  }
}

function drawBox(canvas, { step, doer, ownLoop, boxWidth, x, y }) {
  const [left, top] = [x - boxWidth / 2, y - BOX_HEIGHT / 2];
  const box = add(canvas, "a", { class: `step ${step.tone}`, href: `#step-${step.id}` });
  add(box, "title", {}, `${step.id} · ${step.doer}`);
  add(box, "rect", { x: left, y: top, width: boxWidth, height: BOX_HEIGHT, rx: 10 });
  add(box, "circle", { cx: left + 16, cy: top + 19, r: 4 });
  add(box, "text", { x: left + TEXT_INSET, y: top + 23 }, step.id);
  add(box, "text", { class: "note", x: left + TEXT_INSET, y: top + 41 }, `${step.state} · ${doer}`);
  if (!ownLoop) return;
  const right = left + boxWidth + 1;
  add(canvas, "path", { class: "arrow goes-round", d: `M${right} ${y + 10}h${LOOP_WIDTH}v-20H${right}`, "marker-end": "url(#head)" });
  add(canvas, "text", { class: "note", x: right + LOOP_WIDTH + 5, y: y + 4 }, ownLoop.label);
}

let drawn = "";

function draw() {
  const frame = document.getElementById("graph");
  const wanted = frame && frame.dataset.steps + frame.dataset.edges;
  if (!frame || wanted === drawn) return;
  const picture = frame.querySelector("svg");
  const canvas = picture.lastElementChild;
  const graph = arrange(canvas, JSON.parse(frame.dataset.steps), merged(JSON.parse(frame.dataset.edges)));
  const { width, height } = graph.graph();
  canvas.replaceChildren();
  drawArrows(canvas, graph);
  for (const name of graph.nodes()) drawBox(canvas, graph.node(name));
  picture.setAttribute("viewBox", `0 0 ${width} ${height}`);
  picture.setAttribute("width", width);
  picture.style.minWidth = `${width * SMALLEST_SCALE}px`;
  if (!drawn) {
    const current = (canvas.querySelector(".bad, .held, .busy") ?? canvas.querySelector(".step")).getBoundingClientRect();
    frame.scrollLeft += current.x + current.width / 2 - frame.getBoundingClientRect().x - frame.clientWidth / 2;
  }
  drawn = wanted;
}

draw();
document.addEventListener("refreshed", draw);
document.addEventListener("click", ({ target }) => {
  const link = target.closest('a[href^="#step-"]')?.getAttribute("href");
  if (link) document.getElementById(link.slice(1)).open = true;
});
