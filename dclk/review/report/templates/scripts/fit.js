// The fit as page_data.py wrote it, and the names that the page gives to its rows and clusters.
const data = JSON.parse(byId("data").textContent);
const { fit, columns } = data;
const OUTLIER = -1;
const allRows = Int32Array.from(fit.labels.keys());
const allClusters = [...fit.names.keys()];
const fittedSizes = sizesOf(fit.labels);

const cellPlaces = data.rowsWithCells ? new Int32Array(allRows.length).fill(-1) : allRows;
data.rowsWithCells?.forEach((row, place) => (cellPlaces[row] = place));
const changePlaces = new Map(data.changes?.rows.map((row, place) => [row, place]));

const cellOf = (column, row) => column.cells[cellPlaces[row]] ?? "";
const rowName = (row) => (fit.ids ? opening(fit.ids[row], 60) : `row ${row}`);
const isUnsure = (row) => data.logOdds[row] < 0 && fit.labels[row] !== OUTLIER;

function certaintyInWords(row) {
  if (fit.labels[row] === OUTLIER) return "";
  const percent = 100 / (1 + Math.exp(-data.logOdds[row] / 1000));
  return percent > 99.9 ? ">99.9%" : `${percent.toFixed(1)}%`;
}

function sizesOf(labels) {
  const sizes = fit.names.map(() => 0);
  for (const cluster of labels) if (cluster !== OUTLIER) sizes[cluster] += 1;
  return sizes;
}

const clusterTitle = (cluster) => edited.names[cluster] || data.titles[cluster];

/** Its title, unless that only repeats its number. */
function ownTitle(cluster) {
  const title = clusterTitle(cluster);
  return title === `cluster ${cluster}` ? "" : opening(title, 60);
}

function clusterName(cluster) {
  if (cluster === OUTLIER) return "no cluster";
  return ownTitle(cluster) ? `cluster ${cluster} (${ownTitle(cluster)})` : `cluster ${cluster}`;
}

function chip(cluster) {
  if (cluster === OUTLIER) return element("span", { class: "chip" }, "no cluster");
  const mark = data.marks[cluster];
  const icon = mark ? element("i", { class: `c${mark[0]} s${mark[1]}` }) : "";
  return element(
    "span",
    { class: "chip" },
    icon,
    `${cluster} `,
    element("bdi", {}, ownTitle(cluster)),
  );
}

function clusterOption(cluster) {
  const text = `${cluster} ${ownTitle(cluster)} · ${counted(edited.sizes[cluster], "row")}`;
  return new Option(edited.locked.has(cluster) ? `${text} · locked` : text, cluster);
}

const standingClusters = () => allClusters.filter((cluster) => !edited.mergedInto.has(cluster));
