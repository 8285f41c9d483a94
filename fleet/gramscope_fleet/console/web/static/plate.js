// Clicks on a plate add and remove colonies. The review form carries them to the server.

import { markEdited } from "./console.js";

const DRAG_PX = 5;
let press = null;

const circleOf = ({ cx, cy, r }) => ({ x: cx.baseVal.value, y: cy.baseVal.value, radius: r.baseVal.value });
const pointOf = (svg, event) =>
  new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
const distance = (one, other) => Math.hypot(one.x - other.x, one.y - other.y);
const standing = (svg) => [...svg.querySelectorAll(".colony:not(.removed)")];

// A click says nothing of size, so the new colony takes that of the plate's typical one.
function usualRadius(svg, dish) {
  const radii = standing(svg).map((ring) => circleOf(ring).radius).sort((a, b) => a - b);
  return radii[radii.length >> 1] ?? dish.radius / 50;
}

function addRing(svg, { x, y }) {
  const ring = document.createElementNS(svg.namespaceURI, "circle");
  ring.classList.add("colony", "added");
  ring.cx.baseVal.value = x;
  ring.cy.baseVal.value = y;
  return svg.querySelector("g").appendChild(ring);
}

function record(svg) {
  const form = document.getElementById("review");
  const removed = [...svg.querySelectorAll(".removed")].map((ring) => Number(ring.dataset.place));
  const added = [...svg.querySelectorAll(".added")].map(circleOf);
  const rounded = (_, value) => (typeof value === "number" ? Math.round(10 * value) / 10 : value);
  form.elements.marks.value = JSON.stringify({ removed, added }, rounded);
  document.getElementById("marked").textContent = `${standing(svg).length} marked, not saved`;
  markEdited(form);
  markEdited(svg);
}

document.addEventListener("pointerdown", (event) => {
  const svg = event.target.closest("[data-dish]");
  if (!svg || event.button || !document.querySelector("[name=marks]")) return;
  const dish = JSON.parse(svg.dataset.dish);
  const centre = pointOf(svg, event);
  if (distance(centre, dish) < dish.radius - 1) press = { svg, dish, centre, event, ring: null };
});

document.addEventListener("pointermove", (event) => {
  if (!press || event.pointerType === "touch") return; // A finger's drag scrolls.
  if (!press.ring && distance(event, press.event) < DRAG_PX) return;
  press.ring ??= addRing(press.svg, press.centre);
  const radius = distance(pointOf(press.svg, event), press.centre);
  press.ring.r.baseVal.value = Math.min(Math.max(radius, 1), press.dish.radius / 2);
});

document.addEventListener("pointerup", () => {
  if (!press) return;
  const { svg, dish, centre, ring } = press;
  press = null;
  if (!ring) {
    // Of overlapping colonies, the one whose centre is nearest.
    const [hit] = [...svg.querySelectorAll(".colony")]
      .filter((each) => distance(circleOf(each), centre) <= circleOf(each).radius)
      .sort((a, b) => distance(circleOf(a), centre) - distance(circleOf(b), centre));
    const radius = usualRadius(svg, dish);
    if (!hit) addRing(svg, centre).r.baseVal.value = radius;
    else if (hit.matches(".added")) hit.remove();
    else hit.classList.toggle("removed");
  }
  record(svg);
});

document.addEventListener("pointercancel", () => (press = null));
