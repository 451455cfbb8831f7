// Keeps the samples of a form with `data-keeps` in the browser until fermtwin has them.
// What is typed is a draft. Save turns the draft into a post, which never changes, and is sent until it is answered.
// The values that the answer refuses become a draft again.
"use strict";

const OWNER = JSON.stringify(document.body.dataset.person);
const [DRAFT, POST] = [`draft ${OWNER} `, `post ${OWNER} `];
const KEPT = "No answer from fermtwin. What you saved is kept on this device, and is sent as soon as there is one.";
const keysOf = (kind) => Object.keys(localStorage).filter((key) => key.startsWith(kind)).sort();
const read = (key) => JSON.parse(localStorage[key] ?? "null");
const formOf = (keeps) => [...document.querySelectorAll("form[data-keeps]")].find((form) => form.dataset.keeps === keeps);
const listed = (values) => Object.values(values).map(({ label, value }) => `${label}: ${value}`);
const postsInFlight = new Set();

function write(key, value) {
  if (value && Object.keys(value.values).length) localStorage[key] = JSON.stringify(value);
  else delete localStorage[key];
}

// Returns a form's draft, without what was typed in other units or for a batch that the form no longer has.
function draftOf(form) {
  const { keeps } = form.dataset;
  const { units } = document.body.dataset;
  const known = read(DRAFT + keeps);
  const values = Object.entries(known?.units === units ? known.values : {}).filter(([name]) => form.elements[name]);
  const view = { page: location.pathname + location.search, title: document.title.split(" · ")[0] };
  return { ...known, keeps, units, ...view, values: Object.fromEntries(values) };
}

function keepTyped({ form, name, value, type, ariaLabel, labels }) {
  if (type === "checkbox") return;
  const draft = draftOf(form);
  const label = ariaLabel ?? labels[0].firstChild.textContent.trim();
  if (value) draft.values[name] = { value, label, typedMs: Date.now() };
  else delete draft.values[name];
  write(DRAFT + draft.keeps, draft);
}

// Turns a form's draft into a post, sends it, and returns the reply.
function sendKept(form, address, body) {
  const { refusal, ...draft } = draftOf(form);
  const key = `${POST}${Date.now()} ${form.dataset.nonce}`;
  delete form.dataset.nonce;
  if (!Object.keys(draft.values).length) return post(address, body);
  write(key, { ...draft, address, fields: [...body] });
  write(DRAFT + draft.keeps, null);
  return sendPost(key, form);
}

// `filledForm` is given on the first try, while the form still shows the post's values.
async function sendPost(key, filledForm) {
  const { address, fields, values, ...about } = read(key);
  const body = new FormData();
  for (const [name, value] of fields) body.append(name, value);
  // A row is dated when it was last typed in. An age, unlike a time, does not depend on this device's clock being right.
  for (const [name, { typedMs }] of Object.entries(values).sort(([, a], [, b]) => a.typedMs - b.typedMs)) {
    body.set(name.replace(/^[^.]*/, "age_s"), Math.max(Date.now() - typedMs, 0) / 1000);
  }
  postsInFlight.add(key);
  const reply = await post(address, body, { signal: AbortSignal.timeout(TIMEOUT_MS) }).finally(() => postsInFlight.delete(key));
  const isRefused = (name) => {
    if (reply.complete || reply.mayRetry) return false;
    const isOfRow = name.includes(".") && Object.keys(reply.rows ?? {}).length;
    return !isOfRow || body.get(name.replace(/^[^.]*/, "tank")) in reply.rows;
  };
  const refused = Object.fromEntries(Object.entries(values).filter(([name]) => isRefused(name)));
  if (Object.keys(refused).length) {
    const typedSince = read(DRAFT + about.keeps);
    const kept = typedSince?.units === about.units ? typedSince.values : {};
    write(DRAFT + about.keeps, { ...about, values: { ...refused, ...kept }, refusal: reply });
  }
  if (!reply.mayRetry) write(key, null);
  for (const [name, { value }] of Object.entries(filledForm ? values : {})) {
    if (filledForm.elements[name].value === value) filledForm.elements[name].value = "";
  }
  for (const box of filledForm?.querySelectorAll(".sure input") ?? []) box.checked = false;
  if (formOf(about.keeps)) fillFromDraft(formOf(about.keeps));
  showUnsent();
  return reply.mayRetry ? { message: KEPT, isKept: true } : reply;
}

// Sends the posts that wait, oldest first.
async function sendWaitingPosts() {
  for (const key of keysOf(POST)) {
    if (postsInFlight.size || !read(key)) return;
    const form = formOf(read(key).keeps);
    const reply = await sendPost(key);
    if (reply.isKept) return;
    const isStillRefused = form && reply.complete && read(DRAFT + form.dataset.keeps)?.refusal;
    if (!isStillRefused) showReply(form, reply);
  }
}

function fillFromDraft(form) {
  for (const [name, { value }] of Object.entries(draftOf(form).values)) form.elements[name].value = value;
}

// Puts a draft back in its form. A value whose batch has gone, or whose unit has changed, is only shown.
function restoreDraft(form) {
  const draft = read(DRAFT + form.dataset.keeps);
  if (!draft) return;
  fillFromDraft(form);
  const { values } = draftOf(form);
  const others = Object.entries(draft.values).filter(([name]) => !(name in values));
  const reply = draft.refusal ?? { message: "This was typed earlier, and is not saved yet.", isKept: true };
  showReply(form, { ...reply, lines: listed(Object.fromEntries(others)) });
  outputOf(form).append(" ", discardButton(DRAFT + draft.keeps));
}

function discardButton(key) {
  const button = Object.assign(document.createElement("button"), { type: "button", className: "small", textContent: "Discard" });
  button.onclick = () => {
    if (!confirm(`Discard these values? ${listed(read(key)?.values ?? {}).join(", ")}`)) return;
    write(key, null);
    location.reload();
  };
  return button;
}

// Says on every view that something which a person has typed is not saved, unless its own form is there to say so.
function showUnsent() {
  const banner = document.getElementById("unsent");
  const key = keysOf(DRAFT).find((key) => !formOf(read(key).keeps));
  const waiting = keysOf(POST).flatMap((key) => Object.keys(read(key).values)).length;
  banner.hidden = !key && !waiting;
  banner.replaceChildren(waiting ? `${waiting} values on this device are waiting to be sent. ` : "");
  if (!key) return;
  const { page, title, refusal } = read(key);
  const link = Object.assign(document.createElement("a"), { href: page, textContent: "Open them" });
  banner.append(`${title}: some samples are not saved. ${refusal?.message ?? ""} `, link, " ", discardButton(key));
}
