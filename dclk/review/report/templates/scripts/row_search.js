// Which rows a view lists, and in which order. There may be a million, so what is slow is kept.
let rowTexts; // folded, for searching
let lastSearch = { text: "", found: null };
let lastOrder = {};

/** For each row, whether its name and cells hold all the terms. Null if there are none. */
function searchRows(text) {
  if (text === lastSearch.text) return lastSearch.found;
  const terms = searchTerms(text);
  let found = null;
  if (terms.length) {
    rowTexts ??= Array.from(allRows, (row) => {
      const cells = columns.map((column) => cellOf(column, row));
      return folded(`${fit.ids ? fit.ids[row] : `row ${row}`}\n${cells.join("\n")}`);
    });
    found = rowTexts.map((rowText) => terms.every((term) => rowText.includes(term)));
  }
  lastSearch = { text, found };
  return found;
}

/** Each row's rank among these texts, and NaN for an empty one. */
function ranks(texts) {
  const distinct = [...new Set(texts)].filter(Boolean).sort(alphabetical);
  const rankOf = new Map(distinct.map((text, rank) => [text, rank]));
  return texts.map((text) => rankOf.get(text) ?? NaN);
}

/** `by` is "row", "id", "cluster", "certainty" or the number of a column. */
function sortKeys(by) {
  if (by === "id") return ranks(fit.ids);
  if (by === "row") return allRows;
  if (by === "cluster") return edited.labels;
  if (by === "certainty") return data.logOdds;
  const cells = Array.from(allRows, (row) => cellOf(columns[by], row));
  if (!columns[by].isNumber) return ranks(cells);
  return cells.map((cell) => parseFloat(cell.replace(",", ".").replace("inf", "Infinity")));
}

/** Empty cells come last, in either direction. */
function orderedRows(by, isDescending) {
  if (by === "row" && !isDescending) return allRows;
  const isKept = lastOrder.by === by && lastOrder.isDescending === isDescending;
  if (isKept && (by !== "cluster" || lastOrder.edited === edited)) return lastOrder.rows;
  const sign = isDescending ? -1 : 1;
  const keys = Float64Array.from(sortKeys(by), (key) =>
    Number.isNaN(key) ? Infinity : sign * key,
  );
  const rows = allRows.slice().sort((a, b) => keys[a] - keys[b] || a - b);
  lastOrder = { by, isDescending, edited, rows };
  return rows;
}

function rowsInEdits() {
  return new Set(edited.actions.flatMap((action) => action.rows ?? []));
}

/** `filter` is a word, a cluster's number, or "row 17". */
function rowTest(filter) {
  if (filter === "all") return () => true;
  if (filter === "unsure") return isUnsure;
  if (filter === "changed") return (row) => changePlaces.has(row);
  if (filter === "selected") return (row) => selected.has(row);
  if (filter === "edited") {
    const rows = rowsInEdits();
    return (row) => rows.has(row);
  }
  const number = Number(filter.replace("row ", ""));
  return filter.startsWith("row ")
    ? (row) => row === number
    : (row) => edited.labels[row] === number;
}

/** The row whose very name was searched for comes first. */
function rowsOf({ search, filter, by, isDescending }) {
  const found = searchRows(search);
  const passes = rowTest(filter);
  const rows = orderedRows(by, isDescending).filter((row) => (!found || found[row]) && passes(row));
  if (!found) return rows;
  const name = search.trim();
  const named = fit.ids ? fit.ids.indexOf(name) : Number(name.match(/^row (\d+)$/)?.[1]);
  const place = rows.indexOf(named);
  if (place > 0) rows.copyWithin(1, 0, place)[0] = named;
  return rows;
}
