// Saves unsent form values on the server. Until it has accepted them, they are in sessionStorage.
import { FIELD_SELECTOR } from "./morph.js";

const SAVE_DELAY_MILLISECONDS = 200;
const KEEPALIVE_LIMIT_BYTES = 60_000; // a browser rejects a larger request that outlives its page

const listFields = (form) => [...form.querySelectorAll(FIELD_SELECTOR)].filter((field) => field.name);
const isCheckable = (field) => field.type === "checkbox" || field.type === "radio";
const isDraftForm = (form) => !!form?.querySelector("[name=nonce]");

export const hasUnsavedDrafts = () => sessionStorage.length > 0;

function recordDraft(form, fields) {
  const values = fields.filter((field) => !isCheckable(field) || field.checked).map((field) => [field.name, field.value]);
  for (const name of ["draft", "nonce"]) values.push([name, form.elements[name].value]);
  sessionStorage.setItem(form.elements.draft.value, new URLSearchParams(values));
  scheduleSave();
}

function fillForm(form, values) {
  for (const field of listFields(form)) {
    if (field.type === "text" && field.defaultValue) continue; // a link chose it, such as the recipient
    if (isCheckable(field)) field.checked = values[field.name] === field.value;
    else if (field.name in values) field.value = values[field.name];
  }
  form.dataset.edited = "";
  for (let details = form.closest("details"); details; details = details.parentElement.closest("details")) details.open = true;
  if (!form.querySelector(".draft")) form.append(document.getElementById("draft-notice").content.cloneNode(true));
}

let saveTimer;
let lastSave = Promise.resolve();

function scheduleSave() {
  saveTimer ??= setTimeout(saveDrafts, SAVE_DELAY_MILLISECONDS);
}

// Uploads each pending draft in order, and returns those that the server stored.
export function saveDrafts() {
  clearTimeout(saveTimer);
  saveTimer = undefined;
  return (lastSave = lastSave.then(uploadDrafts));
}

async function uploadDrafts() {
  const storedDrafts = [];
  for (const [id, draft] of Object.entries(sessionStorage)) {
    const body = new URLSearchParams(`${draft}&csrf=${document.querySelector("[name=csrf]").value}`);
    const options = { method: "POST", body, keepalive: draft.length < KEEPALIVE_LIMIT_BYTES };
    const response = await fetch("/drafts", options).catch(() => null);
    if (response?.ok) storedDrafts.push([id, draft]);
    // 409 means that the form was sent. Any other failure is retried after the next refresh.
    if ((response?.ok || response?.status === 409) && sessionStorage.getItem(id) === draft) sessionStorage.removeItem(id);
  }
  return storedDrafts;
}

const typedForms = new WeakSet();

addEventListener("input", ({ target: { form } }) => {
  if (!isDraftForm(form)) return;
  typedForms.add(form);
  const fields = listFields(form);
  const isEmpty = !fields.some((field) => field.matches("textarea, input:not([type=checkbox], [type=radio])") && field.value);
  form.toggleAttribute("data-edited", !isEmpty);
  recordDraft(form, isEmpty ? [] : fields);
});

addEventListener("reset", ({ target: form }) => {
  delete form.dataset.edited;
  recordDraft(form, []);
  listFields(form)[0].focus();
  form.querySelector(".draft").classList.add("discarded");
});

addEventListener("submit", ({ target: form }) => form.matches(".signout") && sessionStorage.clear());
document.addEventListener("visibilitychange", saveDrafts);

for (const form of document.querySelectorAll("form[data-draft]")) fillForm(form, JSON.parse(form.dataset.draft));
// What was typed just before a reload, or while the console was down, is newer than this page.
saveDrafts().then((storedDrafts) => {
  for (const [id, draft] of storedDrafts) {
    const form = [...document.forms].find((form) => form.elements.draft?.value === id);
    if (!form || typedForms.has(form) || form.querySelector("[role=alert]")) continue;
    const values = Object.fromEntries(new URLSearchParams(draft));
    if (listFields(form).some((field) => field.name in values)) fillForm(form, values);
    else if (form.querySelector(".draft")) form.reset();
  }
});
