// The list of clusters: its buttons, its search and order, and what the edits do to it.
const clusterList = byId("cluster-list");
const cards = Array.from(clusterList.children);
const clusterOfCard = (card) => Number(card.dataset.cluster);

const CLUSTER_ACTIONS = {
  rows: (cluster) => goToRows({ filter: String(cluster) }),
  rename: askToRename,
  merge: askToMerge,
  split: askToSplit,
  lock: (cluster) => {
    showRefusal(addEdit({ kind: edited.locked.has(cluster) ? "unlock" : "lock", cluster }));
  },
};

const CLUSTER_ORDERS = {
  number: () => 0,
  size: (a, b) => edited.sizes[clusterOfCard(b)] - edited.sizes[clusterOfCard(a)],
  certainty: (a, b) => a.dataset.certainty - b.dataset.certainty,
  name: (a, b) => alphabetical(clusterTitle(clusterOfCard(a)), clusterTitle(clusterOfCard(b))),
};

function badgesOf(cluster) {
  const gain = edited.sizes[cluster] - fittedSizes[cluster];
  if (edited.mergedInto.has(cluster)) return [`merged into ${edited.mergedInto.get(cluster)}`];
  return [
    gain && `${gain > 0 ? "+" : "−"}${counted(Math.abs(gain), "row")}`,
    edited.names[cluster] !== fit.names[cluster] && "renamed",
    edited.splitInto.has(cluster) && `split into ${edited.splitInto.get(cluster)}`,
    edited.locked.has(cluster) && "locked",
  ].filter(Boolean);
}

function drawClusters() {
  const largest = edited.sizes.reduce((most, size) => Math.max(most, size), 1);
  const isAlone = standingClusters().length === 1;
  for (const card of cards) {
    const cluster = clusterOfCard(card);
    const size = edited.sizes[cluster];
    const isMerged = edited.mergedInto.has(cluster);
    const badges = badgesOf(cluster).flatMap((text) => [
      element("span", { class: "badge" }, text),
      " ",
    ]);
    card.classList.toggle("merged", isMerged);
    card.querySelector(".name").textContent = opening(clusterTitle(cluster), 100);
    card.querySelector(".badges").replaceChildren(...badges);
    card.querySelector(".count").textContent = counted(size, "row");
    card.querySelector(".bar").lastChild.setAttribute("width", `${(100 * size) / largest}%`);
    card.querySelector("[data-does=lock]").textContent = edited.locked.has(cluster)
      ? "Unlock"
      : "Lock";
    for (const button of card.querySelectorAll("[data-does]")) {
      button.setAttribute("aria-label", `${button.textContent}: cluster ${cluster}`);
      setEnabled(button, !isMerged && !(isAlone && button.dataset.does === "merge"));
    }
  }
}

/** A long list scrolls, which nothing else tells where the scrollbars are hidden. */
function drawMoreClusters() {
  if (!byId("more-clusters")) return;
  const { bottom } = clusterList.getBoundingClientRect();
  const isBelow = (card) => card.firstElementChild.getBoundingClientRect().bottom > bottom + 1;
  const count = cards.filter(isBelow).length;
  byId("more-clusters").textContent = count ? `↓ ${counted(count, "more cluster")}` : "";
}

function findClusters() {
  const terms = searchTerms(byId("cluster-search").value);
  for (const card of cards) {
    const parts = card.querySelectorAll("summary .chip, .name, .badges, .traits, .exemplars tbody");
    const text = folded(Array.from(parts, (part) => part.textContent).join(" "));
    card.hidden = !terms.every((term) => text.includes(term));
  }
  const count = cards.filter((card) => !card.hidden).length;
  byId("no-cluster").hidden = count > 0;
  announce(`${counted(count, "cluster")} found.`, "unseen");
}

function goToCluster(cluster) {
  const card = byId(`cluster-${cluster}`);
  card.hidden = false;
  card.open = true;
  card.querySelector("summary").focus({ preventScroll: true });
  card.scrollIntoView({ block: "nearest" });
}

function startClusters() {
  for (const card of cards) {
    card.querySelector(".heading").prepend(byId("cluster-buttons").content.cloneNode(true));
  }
  clusterList.addEventListener("click", ({ target }) => {
    if (!target.dataset.does || !isEnabled(target)) return;
    CLUSTER_ACTIONS[target.dataset.does](clusterOfCard(target.closest(".cluster")));
  });
  clusterList.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || !event.target.matches("summary")) return;
    event.preventDefault();
    const summaries = Array.from(clusterList.querySelectorAll(".cluster:not([hidden]) > summary"));
    summaries[summaries.indexOf(event.target) + step]?.focus();
  });
  byId("cluster-search")?.addEventListener("input", findClusters);
  byId("cluster-order")?.addEventListener("change", ({ target }) => {
    clusterList.append(...[...cards].sort(CLUSTER_ORDERS[target.value]));
  });
  for (const kind of ["scroll", "toggle", "input", "change"]) {
    byId("clusters").addEventListener(kind, () => requestAnimationFrame(drawMoreClusters), true);
  }
  addEventListener("resize", drawMoreClusters);
  editListeners.push(drawClusters);
}
