// The table of rows, a page at a time, and the selection.
const PAGE_ROWS = 50;
const LONGEST_WORD = 24; // a longer cell may wrap
const rowTable = byId("row-table");
const rowBody = rowTable.tBodies[0];
const view = { search: "", filter: "all", by: "row", isDescending: false, page: 0 };
const selected = new Set();
let matching = allRows;
let lastTicked = null;

const pageRows = () =>
  Array.from(matching.subarray(view.page * PAGE_ROWS, (view.page + 1) * PAGE_ROWS));
const rowOfControl = (control) => Number(control.closest("tr").dataset.position);
const sortable = [
  { by: fit.ids ? "id" : "row", name: fit.ids ? (data.idColumn ?? "Id") : "Row" },
  { by: "cluster", name: "Cluster" },
  { by: "certainty", name: "Certainty", isNumber: true },
  ...columns.map(({ name, isNumber }, number) => ({ by: String(number), name, isNumber })),
];

function drawFilter() {
  const options = [
    new Option("All rows", "all"),
    new Option("Unsure rows", "unsure"),
    new Option("Selected rows", "selected"),
    new Option("Rows in your edits", "edited"),
  ];
  if (changePlaces.size) options.push(new Option("Changed by the refit", "changed"));
  if (fit.labels.includes(OUTLIER)) options.push(new Option("Outliers", OUTLIER));
  if (view.filter.startsWith("row ")) {
    options.push(new Option(`Only ${rowName(Number(view.filter.slice(4)))}`, view.filter));
  }
  view.filter = String(edited.mergedInto.get(Number(view.filter)) ?? view.filter);
  const clusters = element(
    "optgroup",
    { label: "Clusters" },
    ...standingClusters().map(clusterOption),
  );
  byId("filter").replaceChildren(...options, clusters);
  byId("filter").value = view.filter;
}

function drawHead() {
  const headers = sortable.map(({ by, name, isNumber }) => {
    const button = element(
      "button",
      { type: "button", "data-by": by },
      element("bdi", {}, opening(name, 40)),
    );
    return element("th", { scope: "col", class: isNumber ? "n" : "" }, button);
  });
  const all = element("input", { type: "checkbox", "aria-label": "Select the rows of this page" });
  const why = element("th", { scope: "col", id: "why" }, "Changed by the refit");
  rowTable.tHead.append(element("tr", {}, element("th", {}, all), ...headers, why));
  byId("order").append(
    new Option("As in the data", "row"),
    new Option("Least sure first", "certainty"),
    ...sortable
      .filter(({ by }) => by !== "row" && by !== "certainty")
      .map(({ by, name }) => new Option(`By ${opening(name, 40)}`, by)),
  );
}

/** The text, with the first of each term marked. Folding may shift places, and then none is. */
function highlighted(text, terms) {
  const plain = folded(text);
  if (plain.length !== text.length) return [text];
  const hits = terms.map((term) => [plain.indexOf(term), term.length]).sort(([a], [b]) => a - b);
  const parts = [];
  let done = 0;
  for (const [start, length] of hits) {
    if (start < done) continue;
    parts.push(text.slice(done, start), element("mark", {}, text.slice(start, start + length)));
    done = start + length;
  }
  return [...parts, text.slice(done)];
}

function cellElement(column, row, terms) {
  const text = cellOf(column, row);
  const parts = highlighted(text, terms);
  if (column.isNumber) return element("td", { class: "n" }, ...parts);
  if (text.length <= LONGEST_WORD) return element("td", { class: "word" }, ...parts);
  return element("td", { class: "prose" }, element("div", { dir: "auto" }, ...parts));
}

function cellElements(row, terms) {
  if (cellPlaces[row] >= 0) return columns.map((column) => cellElement(column, row, terms));
  return [element("td", { class: "quiet word", colspan: columns.length }, "not in this file")];
}

function changeInWords(row) {
  if (!changePlaces.has(row)) return "";
  const { before, reasons, reasonOf } = data.changes;
  const place = changePlaces.get(row);
  const from = (before[place] ?? OUTLIER) === OUTLIER ? "no cluster" : `cluster ${before[place]}`;
  return `from ${from}: ${opening(reasons[reasonOf[place]], 200)}`;
}

function rowElement(row, terms, hasChanges) {
  const cluster = edited.labels[row];
  const isEdited = cluster !== fit.labels[row];
  const tick = element("input", { type: "checkbox", "aria-label": `Select ${rowName(row)}` });
  const label = `Move ${rowName(row)}, now in ${clusterName(cluster)}`;
  const move = element(
    "button",
    { type: "button", "aria-label": label, title: label },
    chip(cluster),
  );
  const sure = isEdited ? "edited" : certaintyInWords(row);
  return element(
    "tr",
    { "data-position": row, class: isEdited ? "edited" : "" },
    element("td", {}, tick),
    element("th", { scope: "row" }, element("bdi", {}, ...highlighted(rowName(row), terms))),
    element("td", {}, move),
    element("td", { class: isUnsure(row) && !isEdited ? "n unsure" : "n" }, sure),
    ...cellElements(row, terms),
    ...(hasChanges ? [element("td", { class: "prose" }, changeInWords(row))] : []),
  );
}

/** The focus stays on its row, or else on the row that takes that row's place. */
function drawRows() {
  const focused = rowBody.contains(document.activeElement) ? placeOf(document.activeElement) : null;
  const pages = Math.max(Math.ceil(matching.length / PAGE_ROWS), 1);
  view.page = Math.min(view.page, pages - 1);
  const rows = pageRows();
  const terms = searchTerms(view.search);
  const hasChanges = rows.some((row) => changePlaces.has(row));
  byId("why").hidden = !hasChanges;
  rowBody.replaceChildren(...rows.map((row) => rowElement(row, terms, hasChanges)));
  for (const button of rowTable.tHead.querySelectorAll("button")) {
    const direction = view.isDescending ? "descending" : "ascending";
    button.parentNode.ariaSort = button.dataset.by === view.by ? direction : null;
  }
  const first = view.page * PAGE_ROWS;
  const part = pages > 1 ? `${thousands(first + 1)} to ${thousands(first + rows.length)} of ` : "";
  byId("row-count").textContent = rows.length
    ? part + counted(matching.length, "row")
    : "No row matches";
  setEnabled(byId("previous-rows"), view.page > 0);
  setEnabled(byId("next-rows"), view.page < pages - 1);
  drawSelection();
  if (focused) focusPlace(focused);
}

function placeOf(control) {
  const line = control.closest("tr").sectionRowIndex;
  return { row: rowOfControl(control), line, tag: control.matches("input") ? "input" : "button" };
}

function focusPlace({ row, line, tag }) {
  const lines = rowBody.rows;
  const found =
    rowBody.querySelector(`[data-position="${row}"]`) ?? lines[Math.min(line, lines.length - 1)];
  (found?.querySelector(tag) ?? byId("search")).focus();
}

function drawSelection() {
  const ticks = Array.from(rowBody.querySelectorAll("input"));
  for (const tick of ticks) tick.checked = selected.has(rowOfControl(tick));
  const all = rowTable.tHead.querySelector("input");
  all.checked = ticks.length > 0 && ticks.every((tick) => tick.checked);
  all.indeterminate = !all.checked && ticks.some((tick) => tick.checked);
  byId("select-all").textContent = `Select all ${thousands(matching.length)}`;
  byId("move-selected").textContent =
    `Move ${selected.size ? counted(selected.size, "selected row") : "selected rows"}`;
  setEnabled(byId("select-all"), matching.length > 0);
  setEnabled(byId("select-none"), selected.size > 0);
  setEnabled(byId("move-selected"), selected.size > 0);
}

function select(rows, isSelected) {
  for (const row of rows) selected[isSelected ? "add" : "delete"](row);
  drawSelection();
  announce(`${counted(selected.size, "row")} selected.`, "unseen");
}

function refreshRows() {
  drawFilter();
  byId("order").value = view.by;
  if (byId("search").value !== view.search) byId("search").value = view.search;
  matching = rowsOf(view);
  drawRows();
}

function changeView(changes) {
  Object.assign(view, { page: 0 }, changes);
  refreshRows();
  rowTable.parentNode.scrollTop = 0;
}

function goToRows(changes) {
  changeView({ search: "", ...changes });
  byId("rows").scrollIntoView();
  (rowBody.querySelector("input") ?? byId("search")).focus({ preventScroll: true });
}

const goToRow = (row) => goToRows({ filter: `row ${row}` });

function move(rows, control) {
  const place = rowBody.contains(control) && placeOf(control);
  askToMove(
    rows.sort((a, b) => a - b),
    () => {
      for (const row of rows) selected.delete(row);
      drawSelection();
      if (place) focusPlace(place);
    },
  );
}

function tick(control, isRange) {
  const row = rowOfControl(control);
  const ends = [matching.indexOf(row), isRange ? matching.indexOf(lastTicked) : -1];
  const rows = ends[1] < 0 ? [row] : matching.subarray(Math.min(...ends), Math.max(...ends) + 1);
  lastTicked = row;
  select(rows, control.checked);
}

function onRowKey(event) {
  const { target, key } = event;
  const step = { ArrowDown: 1, ArrowUp: -1 }[key];
  if (!target.matches("input, button")) return;
  if (step) {
    rowBody.rows[placeOf(target).line + step]?.querySelector(target.tagName).focus();
  } else if (key === "Enter" && target.matches("input")) {
    move(selected.size ? [...selected] : [rowOfControl(target)], target);
  } else return;
  event.preventDefault();
}

function startRows() {
  drawHead();
  byId("search").addEventListener("input", ({ target }) => {
    changeView({
      search: target.value,
      filter: view.filter.startsWith("row ") ? "all" : view.filter,
    });
  });
  byId("filter").addEventListener("change", ({ target }) => changeView({ filter: target.value }));
  byId("order").addEventListener("change", ({ target }) =>
    changeView({ by: target.value, isDescending: false }),
  );
  onPress("previous-rows", () => changeView({ page: view.page - 1 }));
  onPress("next-rows", () => changeView({ page: view.page + 1 }));
  onPress("select-all", () => select(matching, true));
  onPress("select-none", () => select([...selected], false));
  onPress("move-selected", () => move([...selected], null));
  onPress("list-changes", () => goToRows({ filter: "changed" }));
  rowTable.tHead.addEventListener("click", ({ target }) => {
    const by = target.closest("button")?.dataset.by;
    if (by) changeView({ by, isDescending: by === view.by && !view.isDescending });
    if (target.matches("input")) select(pageRows(), target.checked);
  });
  rowBody.addEventListener("click", ({ target, shiftKey }) => {
    const button = target.closest("button");
    if (button) move([rowOfControl(button)], button);
    if (target.matches("input")) tick(target, shiftKey);
  });
  rowBody.addEventListener("keydown", onRowKey);
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-row]");
    if (!link) return;
    event.preventDefault();
    goToRow(Number(link.dataset.row));
  });
  editListeners.push(refreshRows);
}
