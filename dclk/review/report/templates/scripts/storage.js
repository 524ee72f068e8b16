// Keeps the edits in the browser. All local files may share one storage, so it gets only the
// positions of rows, the numbers of clusters and the names that the reader gave them.
const STORAGE_KEY = `dclk-edits-${data.key}`;
const NOT_STORED =
  "This browser is not keeping your edits. Download them before you leave or reload the page.";
let lastStored = null; // the text, as this tab last read or wrote it
let isAtRisk = false; // there are edits that are neither stored nor downloaded

function warnOfStorage(message) {
  byId("unsaved").textContent = message;
  byId("unsaved").hidden = !message;
}

/** The stored text, if another tab or an earlier visit wrote it. */
function newsInStorage() {
  try {
    const text = localStorage.getItem(STORAGE_KEY);
    if (text === lastStored) return null;
    lastStored = text;
    return text;
  } catch {
    warnOfStorage(NOT_STORED);
    return null;
  }
}

function store(text) {
  try {
    localStorage.setItem(STORAGE_KEY, text);
    lastStored = text;
    isAtRisk = false;
  } catch {
    isAtRisk = true;
  }
  warnOfStorage(isAtRisk ? NOT_STORED : "");
}

addEventListener("beforeunload", (event) => {
  if (isAtRisk) event.preventDefault();
});
