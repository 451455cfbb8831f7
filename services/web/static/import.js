// The import form: shows a preview, and sends the same file again when a person confirms it. Replies only become text.
"use strict";

{
  const form = document.getElementById("import");
  const [place, confirmButton] = [form.querySelector("[data-preview]"), form.querySelector("[name=confirm]")];
  const element = (tag, properties, ...children) => {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  };

  const choice = ({ name, label, is_running }) =>
    element("label", { className: "wide" }, label, element("select", { name },
      element("option", { value: "yes", selected: is_running }, "Still in its tank"),
      element("option", { value: "no", selected: !is_running }, "Ended")));

  const section = ({ title, lines }) => [
    element("h3", {}, title),
    element("ul", {}, ...lines.map((line) => element("li", {}, line))),
  ];

  const columnField = ({ name, label, options, chosen }, index) =>
    element("label", { className: index < 4 ? "wide" : "" }, label, element("select", { name },
      ...options.map(([value, text]) => element("option", { value, selected: value === chosen }, text))));

  const columnChooser = ({ header_id, fields, is_open }, wasOpen) =>
    element("details", { open: is_open || wasOpen },
      element("summary", {}, "Its columns"),
      element("p", { className: "quiet" }, "Once you import it, your choice is remembered for files with the same columns."),
      element("input", { type: "hidden", name: "header_id", value: header_id }),
      element("div", { className: "fields" }, ...fields.map(columnField)));

  // The chooser that is on the page, with what the person has chosen in it.
  let shownChooser = null;
  const keptChooser = () =>
    shownChooser && { ...shownChooser, fields: shownChooser.fields.map((field) => ({ ...field, chosen: form.elements[field.name].value })) };

  const show = ({ sections = [], choices = [], confirm = null, chooser = null }) => {
    shownChooser = chooser;
    const focused = place.contains(document.activeElement) && document.activeElement.name;
    const columns = chooser ? [columnChooser(chooser, Boolean(place.querySelector("details")?.open))] : [];
    const asked = [element("h3", {}, "Are these still in their tanks?"), element("div", { className: "fields" }, ...choices.map(choice))];
    place.replaceChildren(...columns, ...sections.flatMap(section), ...(choices.length ? asked : []));
    if (focused) form.elements[focused]?.focus();
    confirmButton.value = confirm ?? "";
    confirmButton.hidden = !confirm;
  };

  // An answer that is given while a preview is on its way gets a preview of its own afterwards.
  let isOutdated = false;
  const preview = () => {
    isOutdated = Boolean(form.ariaBusy);
    form.requestSubmit(form.querySelector("[name=preview]"));
  };

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    event.stopPropagation(); // page.js would post it too.
    if (form.ariaBusy) return;
    const body = new FormData(form, event.submitter);
    body.set("shown_units", document.body.dataset.units);
    form.ariaBusy = "true";
    showReply(form, { message: body.has("confirm") ? "Importing…" : "Reading…", complete: true });
    const unanswered = "No answer from fermtwin, or the file has changed. Choose it again: that is safe.";
    const reply = await post(form.getAttribute("action"), body, { unanswered });
    form.ariaBusy = null;
    if (isOutdated && body.has("preview")) return preview();
    if (reply.complete) form.reset();
    // After a refusal the columns stay, since another choice may be the cure.
    show({ chooser: reply.complete ? null : keptChooser(), ...reply });
    showReply(form, { ...reply, complete: reply.complete || (body.has("preview") && reply.is_read) });
  });

  // Another answer needs another preview, and another file or unit makes the last one void.
  form.addEventListener("change", ({ target }) => {
    if (place.contains(target)) return preview();
    show({ chooser: target.type === "file" ? null : keptChooser() });
    form.querySelector("output").replaceChildren();
  });
}
