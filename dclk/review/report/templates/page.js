"use strict";
// The page is complete without this. It names the nearest row, since the marks are hard to hit.
const figure = document.getElementById("map");
const map = figure.querySelector("svg");
const tip = figure.querySelector(".tip");
const REACH = 14;

// The browser's own tooltips would show on top of ours.
const texts = new Map();
for (const title of map.querySelectorAll("title")) {
  texts.set(title.parentNode, title.textContent);
  title.parentNode.setAttribute("aria-label", title.textContent);
  title.remove();
}
const marks = Array.from(map.querySelectorAll("use"), (mark) => ({
  mark,
  x: Number(mark.getAttribute("x")),
  y: Number(mark.getAttribute("y")),
}));

function nearest(event) {
  const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(map.getScreenCTM().inverse());
  let [best, least] = [null, REACH];
  for (const { mark, x, y } of marks) {
    const distance = Math.hypot(x - at.x, y - at.y);
    if (distance < least) [best, least] = [mark, distance];
  }
  return best;
}

function isolate(cluster) {
  for (const patch of map.querySelectorAll(".patch")) {
    patch.classList.toggle("faint", cluster !== undefined && patch.dataset.cluster !== cluster);
  }
}

function describe(mark) {
  const { cluster, name } = mark.parentNode.dataset;
  if (cluster === "-1") return `${texts.get(mark)}\noutlier`;
  return `${texts.get(mark)}\ncluster ${cluster}${name ? `: ${name}` : ""}`;
}

function point(event) {
  const number = event.target.closest(".number");
  const link = event.target.closest(".link");
  const mark = number || link ? null : nearest(event);
  isolate(number?.dataset.cluster);
  tip.hidden = !link && !mark;
  if (tip.hidden) return;
  tip.textContent = link ? texts.get(link) : describe(mark);
  const frame = figure.getBoundingClientRect();
  const left = Math.min(event.clientX - frame.left + 12, frame.width - tip.offsetWidth);
  tip.style.transform = `translate(${left}px, ${event.clientY - frame.top + 16}px)`;
}

map.addEventListener("pointermove", point);
map.addEventListener("pointerdown", point);
map.addEventListener("mouseleave", () => {
  tip.hidden = true;
  isolate();
});
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details")) details.open = true;
});
