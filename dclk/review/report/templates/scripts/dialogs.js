// The dialogs that ask for the rest of an edit. A refusal shows in the dialog, which stays open.

/** `submit` makes the edit, and gives its refusal if any. */
function ask(id, title, submit) {
  const dialog = byId(id);
  const warning = dialog.querySelector(".warning");
  dialog.querySelector("h2").textContent = title;
  warning.textContent = "";
  dialog.querySelector(".cancel").onclick = () => dialog.close();
  dialog.querySelector("form").onsubmit = (event) => {
    event.preventDefault();
    const refusal = submit();
    warning.textContent = refusal;
    if (refusal) return;
    dialog.close();
    // The live region was inert behind the dialog, so nothing was read out.
    announce(`${inWords(edited.actions.at(-1))}.`);
  };
  dialog.showModal();
}

function askForCluster(id, title, clusters, submit) {
  const { form } = byId(id).querySelector("select");
  const [search, list] = form.elements;
  search.value = "";
  search.oninput = () => {
    const terms = searchTerms(search.value);
    const matches = clusters.filter((cluster) => {
      const text = folded(`${cluster} ${clusterTitle(cluster)}`);
      return terms.every((term) => text.includes(term));
    });
    list.replaceChildren(...matches.map(clusterOption));
    const byNumber = matches.findIndex((cluster) => String(cluster) === search.value.trim());
    if (terms.length) list.selectedIndex = Math.max(byNumber, 0);
  };
  search.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    list.selectedIndex = Math.max(list.selectedIndex, 0);
    list.focus();
  };
  list.ondblclick = () => form.requestSubmit();
  list.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    form.requestSubmit();
  };
  search.oninput();
  ask(id, title, () => submit(Number(list.value)));
}

function askToMove(rows, afterwards) {
  const cells = rows.length === 1 ? columns.map((column) => cellOf(column, rows[0])) : [];
  byId("moved-cells").textContent = opening(cells.filter(Boolean).join(" · "), 240);
  askForCluster("move", `Move ${rowsInWords(rows)} to`, standingClusters(), (to) => {
    const refusal = addEdit({ kind: "move", rows, to });
    if (!refusal) byId("move").addEventListener("close", afterwards, { once: true });
    return refusal;
  });
}

function askToMerge(cluster) {
  const others = standingClusters().filter((other) => other !== cluster);
  askForCluster("merge", `Merge ${clusterName(cluster)} with`, others, (other) =>
    addEdit({ kind: "merge", clusters: [cluster, other] }),
  );
}

function askToSplit(cluster) {
  const field = byId("split").querySelector("input");
  field.value = edited.splitInto.get(cluster) ?? 2;
  ask("split", `Split ${clusterName(cluster)}`, () =>
    addEdit({ kind: "split", cluster, into: field.valueAsNumber }),
  );
  field.select();
}

function askToRename(cluster) {
  const field = byId("rename").querySelector("input");
  field.value = clusterTitle(cluster);
  ask("rename", `Rename cluster ${cluster}`, () =>
    addEdit({ kind: "rename", cluster, name: field.value.trim() }),
  );
  field.select();
}
