// Brings the page to life, where the reader left it.
catchUp();
startClusters();
startRows();
startMap();
startQuestions();
startEdits();

// A search may be a cell's text, so the view goes in the tab's own history and not in storage.
// The same fit may have been written again, with other columns.
const viewKey = JSON.stringify([data.key, columns.map(({ name }) => name), data.questions]);
if (history.state?.key === viewKey) {
  Object.assign(view, history.state.view);
  question = history.state.question;
  for (const row of history.state.selected) selected.add(row);
}
addEventListener("beforeunload", () => {
  history.replaceState({ key: viewKey, view, question, selected: Int32Array.from(selected) }, "");
});

for (const listener of editListeners) listener();
for (const part of document.querySelectorAll("[data-scripted]")) part.hidden = false;
drawMoreClusters();

addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open], .long .cluster, #source)");
  for (const details of closed) details.open = true;
  addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)), {
    once: true,
  });
});
