// Small helpers for the DOM. Users' text only ever enters it as text nodes and attributes.
const byId = (id) => document.getElementById(id);

function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const thousands = (count) => count.toLocaleString("en-US");
const counted = (count, noun) => `${thousands(count)} ${noun}${count === 1 ? "" : "s"}`;
const opening = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const alphabetical = new Intl.Collator(undefined, { numeric: true }).compare;

/** Without case or accents, so that "cafe" finds "Café". */
const folded = (text) =>
  text
    .normalize("NFD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase();

/** A search's words. Quotation marks keep a phrase together. */
function searchTerms(text) {
  const found = folded(text).matchAll(/"([^"]+)"|[^\s"]+/g);
  return Array.from(found, ([word, phrase]) => phrase ?? word);
}

function setEnabled(button, isEnabled) {
  button.setAttribute("aria-disabled", !isEnabled);
}

const isEnabled = (button) => button.getAttribute("aria-disabled") !== "true";

function onPress(id, act) {
  const button = byId(id);
  button?.addEventListener("click", () => isEnabled(button) && act());
}

const STATUS_MILLISECONDS = 5000;
let statusTimer;

/** Shows a message and has it read out. A "refusal" stays until the next one, a click or Escape. */
function announce(message, kind = "") {
  const status = byId("status");
  status.textContent = message;
  status.className = kind;
  clearTimeout(statusTimer);
  if (kind !== "refusal")
    statusTimer = setTimeout(() => (status.textContent = ""), STATUS_MILLISECONDS);
}
