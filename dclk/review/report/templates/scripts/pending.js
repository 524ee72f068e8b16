// The list of edits, and the way from it to a refit.
const LONGEST_PREVIEW = 20000;
const editList = byId("edit-list");
const aroundFile = splitAtFile(byId("command").textContent);

/** The command before and after the name of the file of edits. Null if it does not name that. */
function splitAtFile(command) {
  const name = fit.state.file.replace(".", "\\.");
  return command.match(new RegExp(`^(.*[\\s"'/])${name}((?:[\\s"'].*)?)$`, "s"))?.slice(1) ?? null;
}

/** FNV-1a, as six hexadecimal digits. */
function checksum(text) {
  let sum = 0x811c9dc5;
  for (const char of text) sum = Math.imul(sum ^ char.codePointAt(0), 0x01000193);
  return (((sum >>> 24) ^ sum) & 0xffffff).toString(16).padStart(6, "0");
}

/**
 * Other edits get another name. A browser would save a second `edits.dclk` as `edits (1).dclk`,
 * and the command would then apply the first.
 */
function fileName() {
  if (!aroundFile) return fit.state.file;
  return fit.state.file.replace(".", `-${checksum(data.key + JSON.stringify(edited.actions))}.`);
}

function drawCommand() {
  const name = fileName();
  byId("download").textContent = `Download ${name}`;
  if (aroundFile) byId("command").textContent = aroundFile.join(name);
}

function editElement(action) {
  const words = inWords(action);
  const button = element("button", { type: "button", "aria-label": `Remove: ${words}` }, "Remove");
  button.addEventListener("click", () => showRefusal(removeEdit(action)));
  return element("li", {}, element("bdi", {}, words), button);
}

function drawSource() {
  const preview = byId("source");
  preview.lastChild.textContent = preview.open ? opening(edited.source, LONGEST_PREVIEW) : "";
}

function drawEdits() {
  const { actions } = edited;
  const focused = Array.from(editList.children).findIndex((item) =>
    item.contains(document.activeElement),
  );
  const hadFocus = focused >= 0 || byId("apply").contains(document.activeElement);
  editList.replaceChildren(...actions.map(editElement));
  byId("no-edits").hidden = actions.length > 0;
  byId("apply").hidden = !actions.length;
  byId("unappliable").textContent = edited.warning;
  drawCommand();
  drawSource();
  byId("edit-count").textContent = actions.length
    ? `Review ${counted(actions.length, "edit")}`
    : "No edits";
  byId("edit-count").classList.toggle("primary", actions.length > 0);
  setEnabled(byId("undo"), journal.done > 0);
  setEnabled(byId("redo"), journal.done < journal.steps.length);
  if (hadFocus && !actions.length) byId("undo").focus();
  else if (focused >= 0) editList.children[Math.min(focused, actions.length - 1)].lastChild.focus();
}

function download() {
  const address = URL.createObjectURL(
    new Blob([edited.source], { type: "application/octet-stream" }),
  );
  element("a", { href: address, download: fileName() }).click();
  isAtRisk = false;
  announce(`Downloaded ${fileName()}.`);
}

async function copyCommand() {
  try {
    await navigator.clipboard.writeText(byId("command").textContent);
    announce("The command is copied.");
  } catch {
    getSelection().selectAllChildren(byId("command"));
    announce(
      "The browser keeps this page from the clipboard. The command is selected for you to copy.",
    );
  }
}

/** A field keeps these keys for its own text. */
function onShortcut(event) {
  if (event.key === "Escape") announce("");
  const isTyping = event.target.matches("dialog *, input:not([type=checkbox])");
  if (isTyping || event.altKey || !(event.ctrlKey || event.metaKey)) return;
  const act = { z: event.shiftKey ? redo : undo, y: event.ctrlKey && redo }[
    event.key.toLowerCase()
  ];
  if (!act) return;
  event.preventDefault();
  act();
}

function startEdits() {
  onPress("undo", undo);
  onPress("redo", redo);
  onPress("download", download);
  onPress("copy", copyCommand);
  byId("source").addEventListener("toggle", drawSource);
  document.addEventListener("keydown", onShortcut);
  document.addEventListener("pointerdown", () => announce(""));
  editListeners.push(drawEdits);
}
