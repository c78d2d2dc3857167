// Sends the forms of editing/fields.html to the API, and shows its answer in the form.

import { post } from "./console.js";

const CHECK_AFTER = 400; // ms without typing
const FIELDS = ":is(input, select, textarea, fieldset)[name]:enabled";
let leaving = false;

function valueOf(field) {
  if (field.type === "fieldset") {
    const ticked = [...field.querySelectorAll(":checked")].map((box) => box.value);
    return ticked.length || "empty" in field.dataset ? ticked : null;
  }
  if (field.type === "checkbox") return field.checked;
  if (field.type === "number") return field.value === "" ? null : field.valueAsNumber;
  const { holds } = field.dataset;
  if (holds === "text" || !holds) return holds ? field.value : field.value.trim();
  const lines = field.value.split("\n").map((line) => line.trim()).filter(Boolean);
  if (!lines.length) return null;
  if (lines.join() === "[]") return holds === "list" ? [] : {};
  if (holds === "list") return lines;
  return Object.fromEntries(lines.map((line) => line.match(/^(.*?)\s*(?:[:：]\s*([^:：]*))?$/).slice(1).map((part) => part ?? "")));
}

function isChanged(field) {
  if (field.type === "fieldset") return [...field.elements].some(isChanged);
  if (field.type === "checkbox") return field.checked !== field.defaultChecked;
  if (field.options) return field.selectedIndex !== Math.max(0, [...field.options].findIndex((each) => each.defaultSelected));
  return field.value !== field.defaultValue;
}

// A form's fields hide its own properties of the same names, such as `id`.
const fieldsOf = (form) => [...form.querySelectorAll(FIELDS)];

function bodyOf(form) {
  const body = JSON.parse(form.dataset.body);
  for (const field of fieldsOf(form)) {
    if ("partial" in form.dataset && !isChanged(field)) continue;
    const [name, setting] = field.name.split(":");
    const value = valueOf(field);
    if (setting) (body[name] ??= {})[setting] = value === "" || value === false ? null : value;
    else if (value !== "" || field.dataset.holds || "partial" in form.dataset) body[name] = value;
  }
  return body;
}

function showFault(form, text) {
  const fault = form.querySelector(".fault");
  fault.textContent = text;
  fault.hidden = !text;
  const source = form.querySelector(".source");
  if (source) numberLines(source, text);
}

// Numbers the lines, and marks those that a fault names.
function numberLines(source, faults = "") {
  const area = source.querySelector("textarea");
  const faulty = new Set([...faults.matchAll(/^.*?\.ya?ml:(\d+): /gim)].map((found) => Number(found[1])));
  const lines = area.value.split("\n");
  area.rows = Math.max(12, lines.length + 1);
  const numbers = lines.map((_, index) => {
    const item = document.createElement("li");
    item.textContent = index + 1;
    item.classList.toggle("faulty", faulty.has(index + 1));
    return item;
  });
  source.querySelector("ol").replaceChildren(...numbers);
}

// What a page does between a form's answer and its reload, by the form's id.
export const afterwards = {};

async function send(form, button, path, body, then) {
  if (button.ariaDisabled) return;
  const id = form.getAttribute("id");
  button.ariaDisabled = "true";
  document.getElementById("saved").hidden = true;
  showFault(form, "");
  try {
    let answer = await post(path, body);
    answer = (await afterwards[id]?.(answer)) ?? answer;
    sessionStorage.setItem("saved", JSON.stringify({ id, remarks: answer.remarks }));
    leaving = true;
    if (then) location.assign(then.replace(/{(\w+)}/g, (_, key) => encodeURIComponent(answer[key])));
    else location.reload();
  } catch (error) {
    showFault(form, error.message);
    form.querySelector(".fault").scrollIntoView({ block: "nearest" });
    button.ariaDisabled = null;
  }
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.dataset.save) return;
  event.preventDefault();
  send(form, form.querySelector(".primary"), form.dataset.save, bodyOf(form), form.dataset.then);
});

document.addEventListener("click", ({ target, detail }) => {
  const button = target.closest("[data-also]");
  if (!button || detail > 1) return; // a double click confirms nothing
  const { also, body, then, sure } = button.dataset;
  if (sure && button.textContent !== sure) {
    button.textContent = sure;
    return button.classList.add("wrong");
  }
  send(button.form, button, also, { ...JSON.parse(button.form.dataset.body), ...JSON.parse(body) }, then);
});

addEventListener("beforeunload", (event) => {
  const texts = document.querySelectorAll("textarea[data-holds=text]");
  if (!leaving && [...texts].some(isChanged)) event.preventDefault();
});

for (const source of document.querySelectorAll("[data-check]")) {
  const area = source.querySelector("textarea");
  let timer;
  const check = async () => {
    const text = area.value;
    const fault = await post(source.dataset.check, { text }).then(() => "", (error) => error.message);
    if (text === area.value) showFault(area.form, fault);
  };
  area.addEventListener("input", () => {
    numberLines(source);
    clearTimeout(timer);
    timer = setTimeout(check, CHECK_AFTER);
  });
  numberLines(source);
  check();
}

function showSaved({ id, remarks }) {
  const notice = document.getElementById("saved");
  if (remarks) {
    notice.replaceChildren(
      ...remarks.map(({ ok, text }) => Object.assign(document.createElement("span"), { textContent: text, className: ok ? "" : "wrong" })),
    );
    document.getElementById(id)?.querySelector(".finish").prepend(notice);
  }
  notice.hidden = false;
  history.scrollRestoration = "manual";
  notice.scrollIntoView({ block: "center" });
}

document.addEventListener("input", () => (document.getElementById("saved").hidden = true));
const saved = JSON.parse(sessionStorage.getItem("saved"));
sessionStorage.removeItem("saved");
if (saved) showSaved(saved);
