// Refreshes the page on each server-sent event. Every page and form works without JavaScript.
import { hasUnsavedDrafts, saveDrafts } from "./drafts.js";
import { getId } from "./morph.js";
import { applyUpdate } from "./stability.js";

const ITEM_SELECTOR = "article[id], tr[id]";
const RECONNECT_MILLISECONDS = 2000;
const IDLE_MILLISECONDS = 1000;

const content = document.getElementById("content");
const showButton = document.getElementById("show-updates");
const pageUrl = document.body.dataset.page;

let pendingPage = null; // the latest version of the page, until all of it is shown
const unseenIds = new Set(); // of the items that arrived since the page was last complete

function isInViewport(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

function updatePage(isForced = false) {
  if (!pendingPage) return;
  const updated = pendingPage.getElementById("content");
  const ids = [...updated.querySelectorAll(ITEM_SELECTOR)].map(getId);
  for (const id of ids) if (!document.getElementById(id)) unseenIds.add(id);
  const newIds = ids.filter((id) => unseenIds.has(id));
  const isComplete = applyUpdate(content, updated, isForced);
  const newItems = newIds.map((id) => document.getElementById(id)).filter(Boolean);
  const hasUnseenItem = !isForced && newItems.length > 0 && !newItems.some(isInViewport);
  const isPending = !isComplete || hasUnseenItem;
  showButton.hidden = !isPending;
  const label = newIds.length ? `Show ${newIds.length} new` : "Show changes";
  if (showButton.textContent !== label) showButton.textContent = label;
  document.title = (isPending && newIds.length ? `(${newIds.length}) ` : "") + pendingPage.title;
  if (isForced) {
    const target = newItems[0] ?? content;
    target.tabIndex = -1;
    target.focus({ preventScroll: target === content });
  }
  if (isPending) return;
  pendingPage = null;
  unseenIds.clear();
}

showButton.addEventListener("click", () => updatePage(true));
let idleTimer;
for (const type of ["pointermove", "focusout", "scroll"]) {
  addEventListener(type, () => {
    clearTimeout(idleTimer);
    idleTimer = setTimeout(updatePage, IDLE_MILLISECONDS);
  });
}

// `state` is "live", "offline", "signed-out" or "failed".
function showConnectionState(state) {
  for (const notice of document.querySelectorAll("#live > *")) notice.hidden = notice.id !== state;
  document.getElementById("unsaved").hidden = !hasUnsavedDrafts();
}

// Returns the connection's state.
async function fetchPage() {
  const response = await fetch(pageUrl).catch(() => null);
  const html = await response?.text().catch(() => null);
  if (html == null || response.status >= 502) return "offline"; // a proxy answers for a stopped console
  if (response.status === 401) return "signed-out";
  const page = new DOMParser().parseFromString(html, "text/html");
  if (!page.getElementById("content")) return "failed";
  // A sign-in in another tab changes the CSRF token. The nonce stays, so that a repeated click repeats it.
  for (const field of document.querySelectorAll("[name=csrf]")) field.value = page.querySelector("[name=csrf]").value;
  for (const field of page.querySelectorAll("[name=nonce]")) field.value = document.body.dataset.nonce;
  pendingPage = page;
  updatePage();
  await saveDrafts();
  return "live";
}

let isRefreshing = false;
let isStale = false;

async function refreshPage() {
  isStale = true;
  if (isRefreshing) return;
  isRefreshing = true;
  try {
    while (isStale) {
      isStale = false;
      showConnectionState(await fetchPage());
    }
  } finally {
    isRefreshing = false;
  }
}

// A browser allows six connections to a host, so a hidden tab closes its event stream.
let source;
let reconnectTimer;
function connectEvents() {
  source?.close();
  clearTimeout(reconnectTimer);
  if (document.hidden) return;
  source = new EventSource("/events");
  source.onmessage = refreshPage;
  // An EventSource reports no status, and does not retry after an error response.
  source.onerror = () => {
    source.close();
    reconnectTimer = setTimeout(connectEvents, RECONNECT_MILLISECONDS);
    refreshPage();
  };
}
document.addEventListener("visibilitychange", connectEvents);
connectEvents();

// A reload then neither repeats a failed POST nor shows its error, and a restored page gets a new nonce.
history.replaceState(null, "", pageUrl + location.hash);
addEventListener("pageshow", (event) => event.persisted && location.reload());
