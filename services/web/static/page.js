// Posts forms, keeps the page current, and draws the chart. Replies only ever become text nodes.
"use strict";

const REFRESH_MS = 3000;
const TIMEOUT_MS = 10000;
// A snooze form that is merely left open must not keep new alerts off the page.
const IN_USE = "details[open]:not(.snooze), input:focus, .snooze :is(select, textarea):focus";
const byId = (id) => document.getElementById(id);
const nonce = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
const lastServedHtml = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));
let isPointerDown = false;
let leavingUntil = 0; // by performance.now(), while the browser loads the page that a form's reply has named

function showReply(form, { message, lines = [], complete, asks }) {
  const sure = form.querySelector(".sure");
  if (sure && (complete || asks)) sure.hidden = !asks;
  const place = form.querySelector("output") ?? byId("toast");
  const line = (tag, text) => Object.assign(document.createElement(tag), { textContent: text });
  place.className = complete ? "done" : "refused";
  place.replaceChildren(line("span", message), ...lines.map((text) => line("code", text)));
  if (place.id === "toast") {
    clearTimeout(showReply.timer);
    showReply.timer = setTimeout(() => place.replaceChildren(), complete ? 4000 : 20000);
  }
}

async function submit(form, button) {
  const body = new FormData(form, button);
  form.dataset.nonce ??= nonce(); // It is kept until the form succeeds, so that trying again cannot count twice.
  body.set("nonce", form.dataset.nonce);
  body.set("origin", location.origin);
  body.set("shown_units", document.body.dataset.units);
  const address = button?.getAttribute("formaction") ?? form.getAttribute("action");
  const reply = await fetch(address, { method: "POST", body, headers: { "X-Requested-With": "fermtwin" } })
    .then((response) => response.json())
    .catch(() => ({ message: "No answer from fermtwin, so this may not be saved. Trying again is safe." }));
  if (reply.go != null) {
    leavingUntil = performance.now() + TIMEOUT_MS;
    return reply.go ? location.assign(reply.go) : location.reload();
  }
  if (reply.complete) {
    delete form.dataset.nonce;
    if (form.contains(byId("topic"))) sessionStorage.removeItem("topic");
    form.reset();
    proposeTopic();
    showFields();
    if (form.closest("[data-live]")) form.querySelector("input:focus")?.blur(); // A part in focus is not redrawn.
    if ("once" in form.dataset) form.querySelector("button.main").disabled = true; // A second tap then does nothing.
    if ("closes" in form.dataset) form.closest("details").open = false;
  }
  showReply(form, reply);
  await refresh(form);
}

// Fetches the page again, and replaces each live part that has changed, unless a person is using it.
async function refresh(answeredForm) {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => null);
  const text = response && response.status < 500 ? await response.text().catch(() => null) : null;
  byId("lost").hidden = text !== null || document.body.dataset.shape === "trouble"; // That page says so itself.
  if (text === null || isPointerDown) return; // Redrawing under a finger would break off its tap.
  const fresh = new DOMParser().parseFromString(text, "text/html");
  if (["shape", "units"].some((name) => fresh.body.dataset[name] !== document.body.dataset[name])) {
    // A reload would drop the reply that a form is waiting for, with any login in it, or the page that it leads to.
    const isPosting = [...document.forms].some((form) => form.ariaBusy && form !== answeredForm);
    if (!isPosting && performance.now() >= leavingUntil) location.reload();
    return;
  }
  for (const part of fresh.querySelectorAll("[data-live]")) {
    const shown = byId(part.id);
    if (!shown || lastServedHtml.get(part.id) === part.innerHTML || shown.querySelector(IN_USE)) continue;
    lastServedHtml.set(part.id, part.innerHTML);
    shown.replaceChildren(...part.childNodes);
    if (part.id === "figure") draw();
  }
}

function draw() {
  const { data, layout } = JSON.parse(byId("figure")?.textContent ?? "{}");
  if (!data) return;
  const chart = byId("chart");
  const isFirstDraw = !chart.data;
  chart.style.height = `${layout.height}px`;
  layout.dragmode = matchMedia("(pointer: coarse)").matches ? false : "zoom"; // A finger scrolls the page.
  Plotly.react(chart, data, layout, { responsive: true, displayModeBar: false });
  if (isFirstDraw && byId("strike")) {
    chart.on("plotly_click", ({ points: [{ customdata: span }] }) => {
      if (span) [byId("strike").elements.from.value, byId("strike").elements.until.value] = span;
    });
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
  if (form.ariaBusy || (question && !confirm(question))) return;
  form.ariaBusy = "true";
  await submit(form, button).finally(() => (form.ariaBusy = null));
});
for (const type of ["pointerdown", "pointermove", "pointerup", "pointercancel"]) {
  addEventListener(type, (event) => (isPointerDown = event.buttons > 0), true);
}
addEventListener("input", ({ target }) => {
  const form = target.form;
  if (!form) return;
  if ("once" in form.dataset) form.querySelector("button.main").disabled = false;
  if (form.elements.sure && target.type !== "checkbox") form.elements.sure.checked = false; // It confirmed other values.
});
addEventListener("change", showFields);
showFields();
proposeTopic();
if (byId("proposed-zone")) byId("proposed-zone").value = Intl.DateTimeFormat().resolvedOptions().timeZone;
draw();
(async function keepRefreshing() {
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  if (!document.hidden) await refresh().catch(() => {});
  keepRefreshing();
})();
