// Applies an update only as far as it moves nothing that the operator may be about to activate.
// A touch screen reports no position before the tap, so every visible button counts as a target.
import { CONTROL_SELECTOR, getId, morphTree } from "./morph.js";

const POINTER_MARGIN_PIXELS = 24;
const TOUCH_MARGIN_PIXELS = 12; // a tap also hits a button just above or below it
const ARMING_MILLISECONDS = 700; // longer than the time to react to a change

let pointer = null;
addEventListener("pointermove", (event) => {
  pointer = event.pointerType === "touch" ? null : new DOMRect(event.clientX, event.clientY, 0, 0);
});
document.documentElement.addEventListener("pointerleave", () => (pointer = null));

// The first click of a double click may have put this button here, on this page or the previous one.
addEventListener("click", (event) => event.detail > 1 && event.target.closest("button") && event.preventDefault(), true);

const isButton = (control) => control.element.matches("button, summary");
const hasMoved = (control, other) => !other || Math.hypot(control.rect.x - other.rect.x, control.rect.y - other.rect.y) > 2;
const intersects = (a, b, xMargin, yMargin) =>
  a.left < b.right + xMargin && b.left < a.right + xMargin && a.top < b.bottom + yMargin && b.top < a.bottom + yMargin;
const isInViewport = ({ rect }) => rect.bottom > 0 && rect.top < innerHeight;

// Returns the rendered controls of `root` with their rectangles, by a key that identifies their effect.
function measureControls(root) {
  const controls = new Map();
  for (const element of root.querySelectorAll(CONTROL_SELECTOR)) {
    if (!element.checkVisibility()) continue;
    const hiddenFields = element.form?.querySelectorAll("[type=hidden]:not([name=csrf])") ?? [];
    const label = element.matches("button, summary") ? element.textContent : (element.href ?? element.name);
    let key = JSON.stringify([getId(element.closest("[id]")), label, ...[...hiddenFields].map((field) => field.value)]);
    while (controls.has(key)) key += "+";
    controls.set(key, { element, rect: element.getBoundingClientRect() });
  }
  return controls;
}

// Returns the scroll distance that undoes a change above the viewport.
function computeScrollOffset(before, after, height) {
  const anchorKey = [...before.keys()].find((key) => isInViewport(before.get(key)) && after.has(key));
  const shift = scrollY > 0 && anchorKey ? after.get(anchorKey).rect.y - before.get(anchorKey).rect.y : 0;
  return Math.max(0, Math.min(scrollY + shift, height - innerHeight)) - scrollY;
}

// Returns the controls that `root` would have after the update, measured on an invisible copy.
function measureUpdate(root, updated, keepOrder, before) {
  const { left, top, width } = root.getBoundingClientRect();
  const copy = root.cloneNode(true);
  morphTree(copy, updated.cloneNode(true), keepOrder);
  for (const radio of copy.querySelectorAll("[type=radio]")) radio.checked = false; // it would uncheck the original
  Object.assign(copy.style, { position: "fixed", visibility: "hidden", left: `${left}px`, top: `${top}px`, width: `${width}px` });
  root.after(copy);
  const after = measureControls(copy);
  const scrollOffset = computeScrollOffset(before, after, copy.getBoundingClientRect().bottom + scrollY);
  copy.remove();
  for (const { rect } of after.values()) rect.y -= scrollOffset;
  return { after, scrollOffset };
}

function isSafeUpdate(before, after) {
  const movedControls = [...after].filter(([key, control]) => hasMoved(control, before.get(key)));
  return [...before].every(([key, control]) => {
    if (!isInViewport(control)) return control.element !== document.activeElement || after.has(key);
    const isTargeted =
      control.element === document.activeElement ||
      (pointer && intersects(control.rect, pointer, POINTER_MARGIN_PIXELS, POINTER_MARGIN_PIXELS));
    if (isTargeted && hasMoved(control, after.get(key))) return false;
    return !movedControls.some(
      ([otherKey, other]) =>
        otherKey !== key && (isButton(control) || isButton(other)) && intersects(control.rect, other.rect, 0, TOUCH_MARGIN_PIXELS),
    );
  });
}

function commitUpdate(root, updated, keepOrder, before, scrollOffset) {
  const focusedElement = document.activeElement;
  const scrollTarget = scrollY + scrollOffset;
  morphTree(root, updated.cloneNode(true), keepOrder);
  if (scrollTarget !== scrollY) scrollTo(scrollX, scrollTarget);
  if (focusedElement !== document.activeElement) focusedElement.focus({ preventScroll: true }); // it was reordered
  for (const [key, control] of measureControls(root)) {
    if (isButton(control) && hasMoved(control, before.get(key))) {
      control.element.animate({ pointerEvents: ["none", "none"], opacity: [0.4, 0.8] }, ARMING_MILLISECONDS);
    }
  }
}

// Applies as much of `updated` to `root` as is safe, or all of it if `isForced`. Returns whether that was all.
export function applyUpdate(root, updated, isForced) {
  const before = measureControls(root);
  for (const keepOrder of [false, true]) {
    const { after, scrollOffset } = measureUpdate(root, updated, keepOrder, before);
    if (isForced || isSafeUpdate(before, after)) {
      commitUpdate(root, updated, keepOrder, before, scrollOffset);
      return !keepOrder;
    }
  }
  return false;
}
