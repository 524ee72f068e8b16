// The reader's edits, with undo and redo. Each step splices the list of actions, and the steps
// before `done` are in force. Whatever else the page shows of the edits comes from `replay`.
let journal = { steps: [], done: 0 };
let edited = outcomeOf(journal);
const editListeners = [];

function outcomeOf({ steps, done }) {
  const actions = [];
  for (const { at, remove, add } of steps.slice(0, done)) actions.splice(at, remove, ...add);
  const outcome = replay(fit, actions);
  return Object.assign(outcome, { actions, sizes: sizesOf(outcome.labels) });
}

/** Throws before it changes anything, if `replay` refuses. */
function adopt(next) {
  edited = outcomeOf(next);
  journal = next;
  for (const listener of editListeners) listener();
}

function commit(next, message) {
  adopt(next);
  store(JSON.stringify(journal));
  announce(message);
}

/** Takes over what another tab stored, unless that would drop edits that only this one has. */
function catchUp() {
  const text = isAtRisk ? null : newsInStorage();
  if (text === null) return;
  try {
    adopt(JSON.parse(text));
  } catch {
    warnOfStorage(
      "This browser holds edits of this fit that the page cannot read. A new edit replaces them.",
    );
  }
}

/** Puts `add` in place of the `old` action, or else at the end. Gives the refusal, if any. */
function change(add, old, message) {
  const at = old ? edited.actions.indexOf(old) : edited.actions.length;
  const steps = [...journal.steps.slice(0, journal.done), { at, remove: old ? 1 : 0, add }];
  try {
    commit({ steps, done: steps.length }, message);
    return "";
  } catch (error) {
    if (error instanceof EditError) return error.message;
    throw error;
  }
}

const addEdit = (action, old) => change([action], old, `${inWords(action)}.`);

function removeEdit(action) {
  const refusal = change([], action, `Removed: ${inWords(action)}.`);
  return refusal && `A later edit needs this one: ${refusal}`;
}

function showRefusal(refusal) {
  if (refusal) announce(`Not done. ${refusal}`, "refusal");
}

const stepInWords = ({ add }) => (add.length ? inWords(add[0]) : "Remove an edit");

function undo() {
  const step = journal.steps[journal.done - 1];
  if (step) commit({ ...journal, done: journal.done - 1 }, `Undone: ${stepInWords(step)}.`);
}

function redo() {
  const step = journal.steps[journal.done];
  if (step) commit({ ...journal, done: journal.done + 1 }, `Redone: ${stepInWords(step)}.`);
}

function rowsInWords(rows) {
  return rows.length > 3 ? counted(rows.length, "row") : rows.map(rowName).join(", ");
}

function inWords(action) {
  switch (action.kind) {
    case "move":
      return `Move ${rowsInWords(action.rows)} to ${clusterName(action.to)}`;
    case "merge":
      return `Merge ${action.clusters.map(clusterName).join(" and ")}`;
    case "split":
      return `Split ${clusterName(action.cluster)} into ${action.into}`;
    case "lock":
      return `Lock ${clusterName(action.cluster)}`;
    case "unlock":
      return `Unlock ${clusterName(action.cluster)}`;
    case "rename":
      return `Name cluster ${action.cluster} “${opening(action.name, 100)}”`;
    case "answer":
      return `Keep ${action.rows.map(rowName).join(" and ")} ${action.same ? "together" : "apart"}`;
  }
}

addEventListener("storage", catchUp);
// A page that comes back from the browser's cache has missed the other tabs' events.
addEventListener("pageshow", catchUp);
