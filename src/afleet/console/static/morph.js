// Updates a DOM tree in place, so that focus, typed text and open disclosures survive.
export const CONTROL_SELECTOR = "button, summary, a[href], input:not([type=hidden]), textarea, select";
export const FIELD_SELECTOR = "input:not([type=hidden]), textarea, select";

// A field named "id" hides the property of its form.
export const getId = (node) => node.getAttribute?.("id") ?? "";

const containsMatch = (node, selector) => node instanceof Element && (node.matches(selector) || !!node.querySelector(selector));

// Whether `node` has the operator's text or a form's error.
const hasUnsavedState = (node) => containsMatch(node, "[data-edited], [role=alert]");

const isItem = (node) => !!getId(node) || containsMatch(node, CONTROL_SELECTOR);

const getKey = (node) => {
  const form = node.nodeName === "DETAILS" && node.querySelector("form");
  return getId(node) ? `#${getId(node)}` : node.nodeName + (form ? getId(form) : "");
};

// Makes the children of `root` match those of `updated`, which it consumes.
// With `keepOrder`, a control is never removed and a new item goes last, so that less moves.
export function morphTree(root, updated, keepOrder = false) {
  function morphNode(current, desired) {
    if (!(current instanceof Element)) {
      if (current.nodeValue !== desired.nodeValue) current.nodeValue = desired.nodeValue;
      return;
    }
    current.classList.remove("gone");
    if (current.matches(FIELD_SELECTOR) || current.isEqualNode(desired)) return;
    if (current.matches("form") && hasUnsavedState(current)) return;
    if (!current.matches("details")) {
      for (const name of current.getAttributeNames()) if (!desired.hasAttribute(name)) current.removeAttribute(name);
      for (const { name, value } of desired.attributes) current.setAttribute(name, value);
    }
    morphChildren(current, desired);
  }

  function morphChildren(current, desired) {
    const unmatchedNodes = Map.groupBy(current.childNodes, getKey);
    const pairs = [...desired.childNodes].map((node) => [node, unmatchedNodes.get(getKey(node))?.shift()]);
    const retainedNodes = new Set([...unmatchedNodes.values()].flat().filter((node) => !removeNode(node)));
    let cursor = current.firstChild;
    for (const [node, match] of pairs) {
      while (retainedNodes.has(cursor)) cursor = cursor.nextSibling;
      if (match) {
        if (match === cursor) cursor = cursor.nextSibling;
        else if (!keepOrder || !isItem(match)) current.insertBefore(match, cursor);
        morphNode(match, node);
      } else if (keepOrder && isItem(node)) {
        retainedNodes.add(current.appendChild(node));
      } else {
        current.insertBefore(node, cursor);
      }
    }
  }

  // Returns whether `node` was removed.
  function removeNode(node) {
    if (containsMatch(node, "[data-keep]") || getId(node) === "failure") return false; // sent only once
    const isRetained = hasUnsavedState(node) || (keepOrder && containsMatch(node, CONTROL_SELECTOR));
    if (isRetained) node.classList.add("gone");
    else node.remove();
    return !isRetained;
  }

  morphChildren(root, updated);
}
