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
const alphabetical = new Intl.Collator(undefined, { numeric: true }).compare;

// As in wording.py: controls, half a surrogate pair, and marks that reverse the text after them.
const UNPRINTABLE = /[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]/gu;

/** A user's text, fit to stand inside a sentence. */
function opening(text, most) {
  const start = text.length > most ? `${text.slice(0, most - 1)}…` : text;
  return start.replace(/\r\n?/g, "\n").replace(UNPRINTABLE, "\ufffd");
}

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
