// The map. The marks are hard to hit, so the pointer and the arrow keys take the nearest.
const REACH = 14;
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const figure = byId("map");
const map = figure.querySelector("svg");
const tip = figure.querySelector(".tip");
const cursor = map.querySelector(".cursor");
const patches = new Map(
  Array.from(map.querySelectorAll(".patch"), (patch) => [Number(patch.dataset.cluster), patch]),
);
const points = Array.from(map.querySelectorAll("use"), (mark) => ({
  mark,
  row: Number(mark.dataset.point),
  x: Number(mark.getAttribute("x")),
  y: Number(mark.getAttribute("y")),
}));
let pointed = null;

function cheapestPoint(cost, limit = Infinity) {
  let best = null;
  for (const point of points) {
    const own = cost(point);
    if (own < limit) [best, limit] = [point, own];
  }
  return best;
}

function pointUnder(event) {
  if (event.target.closest("a")) return null;
  const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(
    map.getScreenCTM().inverse(),
  );
  return cheapestPoint(({ x, y }) => Math.hypot(x - at.x, y - at.y), REACH);
}

function pointToward([across, down]) {
  if (!pointed) return points[0];
  const next = cheapestPoint(({ x, y }) => {
    const ahead = (x - pointed.x) * across + (y - pointed.y) * down;
    const aside = Math.abs((x - pointed.x) * down + (y - pointed.y) * across);
    return ahead > 0 ? ahead + 2 * aside : Infinity;
  });
  return next ?? pointed;
}

function pointInWords({ row }) {
  const cells = columns
    .slice(0, 6)
    .map((column) => `${opening(column.name, 40)}: ${opening(cellOf(column, row), 140)}`);
  return [`${rowName(row)}, in ${clusterName(edited.labels[row])}`, ...cells].join("\n");
}

function pointAt(point) {
  pointed = point;
  tip.hidden = !point;
  map.classList.toggle("pointing", Boolean(point));
  cursor.setAttribute("visibility", point ? "visible" : "hidden");
  if (!point) return;
  cursor.setAttribute("cx", point.x);
  cursor.setAttribute("cy", point.y);
  tip.textContent = pointInWords(point);
  const frame = figure.getBoundingClientRect();
  const at = new DOMPoint(point.x, point.y).matrixTransform(map.getScreenCTM());
  const left = Math.min(at.x - frame.left + 12, frame.width - tip.offsetWidth);
  tip.style.transform = `translate(${left}px, ${at.y - frame.top + 16}px)`;
}

/** Dims all but the cluster that this element stands for, if it stands for one. */
function isolate(target) {
  const cluster = target?.closest(".number, .cluster")?.dataset.cluster;
  for (const part of map.querySelectorAll(".patch, .number")) {
    part.classList.toggle("faint", cluster !== undefined && part.dataset.cluster !== cluster);
  }
}

function drawMap() {
  for (const { mark, row } of points) {
    const cluster = edited.labels[row];
    const patch = patches.get(cluster);
    if (!patch || patch === mark.parentNode) continue;
    patch.append(mark);
    mark.setAttribute("href", `#m${data.marks[cluster]?.[1] ?? 0}`);
  }
  for (const number of map.querySelectorAll(".number")) {
    const cluster = Number(number.dataset.cluster);
    number.toggleAttribute("hidden", edited.mergedInto.has(cluster));
    number.querySelector("title").textContent = clusterName(cluster);
  }
}

function onMapKey(event) {
  if (event.key === "Enter" && pointed) return goToRow(pointed.row);
  if (!DIRECTIONS[event.key] || !points.length) return;
  event.preventDefault();
  pointAt(pointToward(DIRECTIONS[event.key]));
  announce(tip.textContent, "unseen");
}

function startMap() {
  map.setAttribute("tabindex", 0);
  map.setAttribute("role", "application");
  map.addEventListener("pointermove", (event) => pointAt(pointUnder(event)));
  map.addEventListener("pointerleave", () => pointAt(null));
  map.addEventListener("focusout", () => pointAt(null));
  map.addEventListener("keydown", onMapKey);
  map.addEventListener("click", (event) => {
    const number = event.target.closest(".number");
    const point = pointUnder(event);
    if (point) goToRow(point.row);
    if (!number) return;
    event.preventDefault();
    goToCluster(number.dataset.cluster);
  });
  for (const part of [map, clusterList]) {
    part.addEventListener("pointerover", ({ target }) => isolate(target));
    part.addEventListener("pointerleave", () => isolate(null));
  }
  clusterList.addEventListener("focusin", ({ target }) =>
    isolate(target.closest(":focus-visible")),
  );
  clusterList.addEventListener("focusout", () => isolate(null));
  editListeners.push(drawMap);
}
