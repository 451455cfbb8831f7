// Posts forms, and keeps the page current. Replies only ever become text nodes.
"use strict";

const REFRESH_MS = 3000;
const TIMEOUT_MS = 10000;
const UNANSWERED = "No answer from fermtwin, so this may not be saved. Trying again is safe.";
// A snooze form that is merely left open must not keep new alerts off the page.
const IN_USE = "details[open]:not(.snooze, [id]), input:not([type=checkbox]):focus, .snooze :is(select, textarea):focus";
const byId = (id) => document.getElementById(id);
const nonce = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
const lastServedHtml = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));
let isPointerDown = false;
let leavingUntil = 0; // by performance.now(), while the browser loads the page that a form's reply has named

const outputOf = (form) => form?.querySelector("output:not([data-row])") ?? byId("toast");

function showReply(form, { message, lines = [], rows = {}, complete, asks, isKept }) {
  const sure = form?.querySelector(".sure:not([data-row])");
  if (sure && (complete || asks)) sure.hidden = !asks;
  const place = outputOf(form);
  const line = (tag, text) => Object.assign(document.createElement(tag), { textContent: text });
  place.className = complete ? "done" : isKept ? "kept" : "refused";
  place.replaceChildren(line("span", message), ...lines.map((text) => line("code", text)));
  for (const part of form?.querySelectorAll("[data-row]") ?? []) {
    const row = rows[part.dataset.row];
    if (part.matches(".sure")) part.hidden = !row?.asks;
    else Object.assign(part, { className: "refused", textContent: row?.message ?? "" });
  }
  if (place.id === "toast") {
    clearTimeout(showReply.timer);
    showReply.timer = setTimeout(() => place.replaceChildren(), complete ? 4000 : 20000);
  }
}

// Returns a form's reply. `mayRetry` says that there was none, or that fermtwin cannot save anything just now.
async function post(address, body, { signal, unanswered = UNANSWERED } = {}) {
  try {
    const response = await fetch(address, { method: "POST", body, signal, headers: { "X-Requested-With": "fermtwin" } });
    return { ...(await response.json()), mayRetry: response.status === 202 || response.status >= 500 };
  } catch {
    return { message: unanswered, mayRetry: true };
  }
}

async function submit(form, button) {
  const body = new FormData(form, button);
  form.dataset.nonce ??= nonce(); // It is kept until the form succeeds, so that trying again cannot count twice.
  body.set("nonce", form.dataset.nonce);
  body.set("origin", location.origin);
  body.set("shown_units", document.body.dataset.units);
  body.set("shown_person", document.body.dataset.person);
  const address = button?.getAttribute("formaction") ?? form.getAttribute("action");
  const reply = await ("keeps" in form.dataset ? sendKept(form, address, body) : post(address, body));
  if (reply.go != null) {
    leavingUntil = performance.now() + TIMEOUT_MS;
    return reply.go ? location.assign(reply.go) : location.reload();
  }
  takeReply(form, reply);
  form.querySelector("output[data-row]:not(:empty)")?.closest("li").querySelector("input:not([type=hidden])").focus();
  await refresh(form);
}

function takeReply(form, reply) {
  if (reply.complete && !("keeps" in form.dataset)) {
    delete form.dataset.nonce;
    if (form.contains(byId("topic"))) sessionStorage.removeItem("topic");
    form.reset();
    proposeTopic();
    showFields();
    if (form.closest("[data-live]")) form.querySelector("input:focus")?.blur(); // A part in focus is not redrawn.
    if ("once" in form.dataset) form.querySelector("button.main").disabled = true; // A second tap then does nothing.
    if ("closes" in form.dataset) form.closest("details").open = false;
  }
  if (form.id === "ticked" && Object.keys(reply.rows ?? {}).length) {
    // The other tanks are done with, so whatever is sent next is a new entry, and only for those that refused.
    delete form.dataset.nonce;
    for (const box of document.querySelectorAll(".tanks [type=checkbox]")) box.checked = Object.hasOwn(reply.rows, box.ariaLabel);
  }
  showReply(form, reply);
}

// Fetches the page again, and replaces each live part that has changed, unless a person is using it.
async function refresh(answeredForm) {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => null);
  const text = response && response.status < 500 ? await response.text().catch(() => null) : null;
  byId("lost").hidden = text !== null || document.body.dataset.shape === "trouble"; // That page says so itself.
  if (text === null || isPointerDown) return; // Redrawing under a finger would break off its tap.
  const fresh = new DOMParser().parseFromString(text, "text/html");
  const differs = (name) => fresh.body.dataset[name] !== document.body.dataset[name];
  // A reload would drop a chosen file and its preview. Until that is sent or folded away, only the live parts change.
  const isImporting = [...document.querySelectorAll("[type=file]")].some((one) => one.value && !one.closest("details:not([open])"));
  if (differs("units") || differs("person") || (differs("shape") && !isImporting)) {
    // A reload would drop the reply that a form is waiting for, with any login in it, or the page that it leads to.
    const isPosting = [...document.forms].some((form) => form.ariaBusy && form !== answeredForm);
    if (!isPosting && performance.now() >= leavingUntil) location.reload();
    return;
  }
  for (const part of fresh.querySelectorAll("[data-live]")) {
    const shown = byId(part.id);
    if (!shown || lastServedHtml.get(part.id) === part.innerHTML || shown.querySelector(IN_USE)) continue;
    lastServedHtml.set(part.id, part.innerHTML);
    redraw(shown, part);
    if (part.id === "figure") drawChart();
  }
}

// Replaces what a part holds, and keeps the ticked boxes, the open lists, the scrolling and the keyboard's place.
function redraw(shown, fresh) {
  const identity = (one) => {
    const subject = one.closest("[data-key]")?.dataset.key;
    return JSON.stringify([subject, one.tagName, one.id, one.getAttribute("name") ?? one.getAttribute("href") ?? one.textContent]);
  };
  const parts = () => [...shown.querySelectorAll("a, button, summary, details[id], [type=checkbox], .scrolls")];
  const stateOf = (one) => ({ checked: one.checked, open: one.open, left: one.scrollLeft, hadFocus: one === document.activeElement });
  const states = new Map(parts().map((one) => [identity(one), stateOf(one)]));
  shown.replaceChildren(...fresh.childNodes);
  for (const one of parts()) {
    const { checked, open, left, hadFocus } = states.get(identity(one)) ?? {};
    if (checked) one.checked = true;
    if (open) one.open = true;
    if (left) one.scrollLeft = left;
    if (hadFocus) one.focus({ preventScroll: true });
  }
}

// A device's form shows only the fields that its kind needs.
function showFields() {
  const needs = byId("format")?.selectedOptions[0].dataset.needs.split(" ");
  for (const field of document.querySelectorAll("[data-need]")) field.hidden = !needs.includes(field.dataset.need);
}

// The topic is kept until it has been added, since a phone may load the page again after a visit to the ntfy app.
function proposeTopic() {
  if (!byId("topic")) return;
  const symbols = "abcdefghijkmnpqrstuvwxyz23456789"; // None can be mistaken for another.
  const random = [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => symbols[byte % symbols.length]);
  sessionStorage.topic ??= `fermtwin-${random.join("").match(/.{4}/g).join("-")}`;
  byId("topic").value = sessionStorage.topic;
}

addEventListener("submit", async (event) => {
  const [form, button] = [event.target, event.submitter];
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  const question = button?.dataset.confirm;
  const named = form.elements[button?.dataset.confirmField]?.value; // The question ends with what this field holds.
  if (form.ariaBusy || (question && !confirm(named ? `${question.slice(0, -1)} to ${named}?` : question))) return;
  form.ariaBusy = "true";
  await submit(form, button).finally(() => (form.ariaBusy = null));
});
for (const type of ["pointerdown", "pointermove", "pointerup", "pointercancel"]) {
  addEventListener(type, (event) => (isPointerDown = event.buttons > 0), true);
}
addEventListener("input", ({ target }) => {
  if (target.id === "tick-all") for (const box of document.querySelectorAll(".tanks tbody [type=checkbox]")) box.checked = target.checked;
  const form = target.form;
  if (!form) return;
  if ("once" in form.dataset) form.querySelector("button.main").disabled = false;
  if ("keeps" in form.dataset) keepTyped(target);
  const sure = (target.closest("li") ?? form).querySelector(".sure input");
  if (sure && target.type !== "checkbox") sure.checked = false; // It confirmed other values.
});
addEventListener("click", ({ target }) => {
  if (target.matches("[data-print]")) print();
  if (!target.matches(".sign")) return;
  const input = target.previousElementSibling; // An iPhone's number pad has no minus sign.
  input.value = input.value.startsWith("-") ? input.value.slice(1) : `-${input.value}`;
  input.dispatchEvent(new Event("input", { bubbles: true }));
  input.focus();
});
addEventListener("change", showFields);
showFields();
proposeTopic();
if (byId("proposed-zone")) byId("proposed-zone").value = Intl.DateTimeFormat().resolvedOptions().timeZone;
document.querySelectorAll("form[data-keeps]").forEach(restoreDraft);
showUnsent();
(async function keepRefreshing() {
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  sendWaitingPosts();
  if (!document.hidden) await refresh().catch(() => {});
  keepRefreshing();
})();
