// The page's twin of dclk.Edits: review/edits/ledger.py and writing.py. A test keeps them alike.

class EditError extends Error {}

const replay = (() => {
  const EXEMPLARS = 3;
  const BLANK_ENDS = /^[ \t\n\r\xa0\u3000]+|[ \t\n\r\xa0\u3000]+$/g;
  const UNPRINTABLE = /[\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]/u;
  const UNSEEN = /[\x7f-\xa0\u200b-\u200f\u2028-\u202f\u2060-\u206f\ufeff]/g;

  const escaped = (char) => "\\u" + char.charCodeAt(0).toString(16).padStart(4, "0");
  const quote = (text) => JSON.stringify(text).replace(UNSEEN, escaped);
  const braces = (items) => `{${items.join(", ")}}`;
  const ascending = (items) => [...items].sort((a, b) => a - b);
  const refuse = (message) => {
    throw new EditError(message);
  };

  class Ledger {
    constructor(fit) {
      const carried = fit.state.carried;
      this.fit = fit;
      this.names = [...fit.names];
      this.roots = this.names.map((_, cluster) => cluster);
      this.moves = new Map(carried.moved.map((row) => [row, fit.labels[row]]));
      this.splits = new Map();
      this.locked = new Set(carried.locked);
      this.answers = new Map(carried.answers.map(([a, b, same]) => [`${a},${b}`, [a, b, same]]));
    }

    get k() {
      const parts = [...this.splits.values()].reduce((sum, into) => sum + into - 1, 0);
      return new Set(this.roots).size + parts;
    }

    root(cluster) {
      return this.roots[cluster] ?? refuse(`There is no cluster ${cluster}.`);
    }

    clusterOf(row) {
      const label = this.moves.get(row) ?? this.fit.labels[row];
      if (label === undefined) refuse(`There is no row ${row}.`);
      return label < 0 ? label : this.roots[label];
    }

    labels() {
      const labels = this.fit.labels.map((label) => (label < 0 ? label : this.roots[label]));
      for (const [row, to] of this.moves) labels[row] = this.roots[to];
      return labels;
    }

    unmoved(cluster) {
      return rowsIn(this.fit.labels, cluster).filter((row) => !this.moves.has(row));
    }

    title(row) {
      return this.fit.ids ? quote(this.fit.ids[row]) : `row ${row}`;
    }

    isMerged(cluster) {
      return this.roots.filter((root) => root === this.roots[cluster]).length > 1;
    }

    move({ rows, to }) {
      to = this.root(to);
      for (const row of rows) {
        const now = this.clusterOf(row);
        if (now !== to) {
          this.requireUnlocked(now, `${this.title(row)} cannot leave it`);
          this.requireUnlocked(to, `${this.title(row)} cannot join it`);
        }
        this.moves.delete(row);
        this.moves.set(row, to);
      }
      for (const cluster of new Set(rows.map((row) => this.fit.labels[row]))) {
        if (this.splits.has(cluster)) this.requireRowsToSplit(cluster);
      }
    }

    merge({ clusters: [first, second] }) {
      const [low, high] = ascending([this.root(first), this.root(second)]);
      if (first === second) refuse(`Cluster ${first} cannot be merged with itself.`);
      if (low === high) return;
      for (const cluster of [low, high]) {
        this.requireUnlocked(cluster, "it cannot be merged");
        this.requireWhole(cluster, "merged");
      }
      this.requireFreeName(high, `merged into ${low}`);
      this.roots = this.roots.map((root) => (root === high ? low : root));
      this.names[low] ||= this.names[high];
      this.names[high] = "";
    }

    split({ cluster, into }) {
      cluster = this.root(cluster);
      this.requireUnlocked(cluster, "it cannot be split");
      if (this.isMerged(cluster)) refuse(`Cluster ${cluster} is merged. Split it after the refit.`);
      if (!(Number.isInteger(into) && into >= 2)) refuse("A split makes 2 parts or more.");
      this.splits.set(cluster, into);
      this.requireRowsToSplit(cluster);
      if (this.k > this.fit.state.mostClusters) refuse("That would make too many clusters.");
    }

    lock({ cluster }) {
      this.requireWhole(this.root(cluster), "locked");
      this.locked.add(this.root(cluster));
    }

    unlock({ cluster }) {
      if (!this.locked.delete(this.root(cluster))) refuse(`Cluster ${cluster} is not locked.`);
    }

    rename({ cluster, name }) {
      cluster = this.root(cluster);
      name = name.replace(BLANK_ENDS, "");
      if (!name.trim() || UNPRINTABLE.test(name)) refuse("A name must be one line of text.");
      if (name === this.names[cluster]) return;
      const other = this.names.indexOf(name);
      if (other >= 0) refuse(`Cluster ${other} is already called ${quote(name)}.`);
      this.requireFreeName(cluster, "renamed");
      this.names[cluster] = name;
    }

    answer({ rows, same }) {
      const [first, second] = ascending(rows);
      if (first === second) refuse(`${this.title(first)} is both rows of the pair.`);
      this.answers.delete(`${first},${second}`);
      this.answers.set(`${first},${second}`, [first, second, same]);
    }

    checkAnswers() {
      const isLocked = (row) => this.locked.has(this.clusterOf(row));
      const isFixed = (row) => isLocked(row) || this.moves.has(row);
      for (const [first, second, same] of this.answers.values()) {
        const pair = [first, second];
        if (!same) this.requireUnmerged(first, second);
        const clashes =
          this.clusterOf(first) !== this.clusterOf(second)
            ? same && (pair.every(isFixed) || pair.some(isLocked))
            : !same && pair.every(isFixed) && !this.splits.has(this.clusterOf(first));
        if (!clashes) continue;
        const causes = pair.filter(isFixed).map((row) => {
          const verb = isLocked(row) ? "locked in" : "moved to";
          return `${this.title(row)} is ${verb} cluster ${this.clusterOf(row)}`;
        });
        refuse(
          `The answer is that ${this.title(first)} and ${this.title(second)} are ` +
            `${same ? "together" : "apart"}, but ${causes.join(", and ")}.`,
        );
      }
    }

    requireUnmerged(first, second) {
      const [one, other] = [first, second].map((row) => this.fit.labels[row]);
      if (one === other || one < 0 || other < 0 || this.roots[one] !== this.roots[other]) return;
      if (this.clusterOf(first) !== this.clusterOf(second)) return;
      refuse(
        `The answer is that ${this.title(first)} and ${this.title(second)} are apart, but their ` +
          `clusters, ${one} and ${other}, are merged. Move one of the two rows elsewhere first.`,
      );
    }

    requireUnlocked(cluster, consequence) {
      if (this.locked.has(cluster)) refuse(`Cluster ${cluster} is locked, so ${consequence}.`);
    }

    requireWhole(cluster, verb) {
      if (!this.splits.has(cluster)) return;
      refuse(`Cluster ${cluster} is being split, so it cannot be ${verb} before the refit.`);
    }

    requireRowsToSplit(cluster) {
      const into = this.splits.get(cluster);
      if (this.unmoved(cluster).length >= into) return;
      refuse(`Cluster ${cluster} would have too few rows of its own to split into ${into}.`);
    }

    requireFreeName(cluster, verb) {
      const name = this.names[cluster];
      const file = new Map(this.fit.state.ruleNames).get(name);
      if (file) refuse(`Cluster ${cluster} is ${quote(name)} in ${file}, so it cannot be ${verb}.`);
    }

    // For each cluster, the numbers of what it becomes.
    newNumbers() {
      const k = this.k;
      const roots = ascending(new Set(this.roots));
      const free = Array.from({ length: k }, (_, j) => j).filter((j) => this.roots[j] !== j);
      const numbers = new Map(roots.map((root) => [root, [root < k ? root : free.shift()]]));
      for (const [root, own] of numbers) own.push(...free.splice(0, (this.splits.get(root) ?? 1) - 1));
      return this.roots.map((root) => numbers.get(root));
    }

    // What the refit will refuse, unless a further edit mends it.
    warning() {
      const { compiled, ruled } = this.fit.state;
      if (compiled && this.k !== this.roots.length) {
        return `These edits make ${this.k} clusters, but ${compiled} is for ${this.roots.length}.`;
      }
      const numbers = this.newNumbers();
      const clash = ruled.find(([cluster]) => numbers[cluster][0] !== cluster);
      return clash ? `A merge changes the number of cluster ${clash[0]}, which ${clash[1]} names.` : "";
    }
  }

  function rowsIn(labels, cluster) {
    const rows = [];
    for (let row = labels.indexOf(cluster); row >= 0; row = labels.indexOf(cluster, row + 1)) {
      rows.push(row);
    }
    return rows;
  }

  function writeSource(ledger) {
    const { labels: fitted, ids, names: earlierNames, state } = ledger.fit;
    const labels = ledger.labels();
    const numbers = ledger.newNumbers();
    const answers = [...ledger.answers.values()];
    const household = (row) => (state.households ? state.households[row] : row);
    const judged = [...ledger.moves.keys(), ...answers.flatMap(([a, b]) => [a, b])];
    const unsettled = new Set(judged.map(household));
    const isSettled = (row) => !unsettled.has(household(row));
    const point = (row) => (ids ? quote(ids[row]) : String(row));
    const one = (items) => (items.length === 1 ? items[0] : braces(items));
    const pin = (rows, clusters) => `In(${one(rows.map(point))}, ${one(clusters)})`;
    const touched = new Set(ledger.locked);
    for (const [row, to] of ledger.moves) touched.add(to).add(fitted[row]);

    function exemplars(cluster, isNeeded) {
      const unmoved = ledger.unmoved(cluster);
      const rows = [...new Set([...state.typical[cluster], ...unmoved])];
      const settled = rows.filter(isSettled).slice(0, EXEMPLARS);
      return settled.length || !isNeeded ? settled : unmoved.slice(0, 1);
    }

    function split(cluster, targets) {
      const parts = state.parts[cluster][targets.length];
      if (parts?.every(isSettled)) {
        return parts.map((row, at) => `split: ${pin([row], [targets[at]])}  # a part of ${cluster}`);
      }
      const group = `cluster${cluster}`;
      return [
        `group ${group} = ${braces(ledger.unmoved(cluster).map(point))}`,
        `split: In(${group}, ${braces(targets)})`,
        ...targets.map((target) => `split: size(1..) ${group} in ${target}`),
      ];
    }

    function ties(targets, cluster) {
      if (ledger.splits.has(cluster)) return split(cluster, targets);
      const role = ledger.isMerged(cluster) ? "merge" : "keep";
      const isNeeded = role === "merge" || targets[0] !== cluster;
      const isRenamed = ledger.names[cluster] !== earlierNames[cluster];
      const earlier = state.carried.ties.filter((tie) => fitted[tie[0]] === cluster);
      let own = earlier.map((tie) => tie.filter(isSettled)).filter((rows) => rows.length);
      if (!own.length && (isNeeded || isRenamed || touched.has(cluster))) {
        own = [exemplars(cluster, isNeeded)].filter((rows) => rows.length);
      }
      const remark = targets[0] === cluster ? "" : `  # was ${cluster}`;
      return own.map((rows) => `${role}: ${pin(rows, targets)}${remark}`);
    }

    function lock(cluster) {
      const rows = rowsIn(labels, cluster);
      const fence = `lock: size(${rows.length}) present in ${numbers[cluster][0]}`;
      return rows.length ? [`lock: ${pin(rows, numbers[cluster])}`, fence] : [fence];
    }

    const holds = (does) => (does ? "  # holds already" : "");
    const move = ([row, to]) => `move: ${pin([row], numbers[to])}${holds(fitted[row] === to)}`;
    function answer([a, b, same]) {
      const verdict = `${same ? "Together" : "Apart"}(${point(a)}, ${point(b)})`;
      return `answer: ${verdict}${holds((fitted[a] === fitted[b]) === same)}`;
    }

    const remark = "# All of the model's rows. Only a newer one may join a locked cluster.";
    const present = () => (ids ? braces(ids.map(quote)) : `{0..${labels.length - 1}}`);
    const locks = ascending(ledger.locked).flatMap(lock);
    const blocks = [
      [state.heading, `clusters ${ledger.k}`],
      ledger.names.flatMap((name, at) => (name ? [`names ${quote(name)} = ${numbers[at][0]}`] : [])),
      [...ledger.moves].map(move),
      answers.map(answer),
      state.carried.others,
      numbers.flatMap(ties),
      locks.length ? [remark, `group present = ${present()}`, ...locks] : [],
    ];
    return blocks.filter((block) => block.length).map((block) => block.join("\n")).join("\n\n") + "\n";
  }

  // `fit` has the model's labels, ids, names and `page_state`. Clusters have the model's numbers.
  return (fit, actions) => {
    const ledger = new Ledger(fit);
    for (const action of actions) {
      ledger[action.kind](action);
      ledger.checkAnswers();
    }
    const absorbed = [...ledger.roots.entries()].filter(([cluster, root]) => root !== cluster);
    return {
      labels: ledger.labels(),
      names: ledger.names,
      locked: ledger.locked,
      mergedInto: new Map(absorbed),
      splitInto: ledger.splits,
      warning: ledger.warning(),
      get source() {
        return writeSource(ledger);
      },
    };
  };
})();
