// What every page has: buttons that call the API, the theme and the language.

import { refresh } from "./live.js";

const DOUBLE_CLICK = { ms: 500, pixels: 20 };
export const LANGUAGE = { "crewgate-language": document.documentElement.lang.slice(0, 2) }; // of errors
const toast = document.getElementById("toast");
let toastTimer;

export function complain(error) {
  toast.textContent = error.message;
  toast.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.hidden = true), 6000);
}

// By path, the last call whose answer was lost. Sent again, it has the same key, and so runs once.
const inDoubt = new Map();

export async function post(path, given) {
  const body = JSON.stringify(given);
  if (inDoubt.get(path)?.body !== body) {
    inDoubt.set(path, { body, key: crypto.getRandomValues(new Uint32Array(4)).join("-") });
  }
  const headers = { "content-type": "application/json", "idempotency-key": inDoubt.get(path).key, ...LANGUAGE };
  const offline = () => {
    throw new Error(document.body.dataset.offline);
  };
  const response = await fetch(path, { method: "POST", headers, body }).catch(offline);
  const answer = response.status === 204 ? {} : await response.json().catch(response.ok ? offline : () => ({}));
  if (response.status < 500) inDoubt.delete(path);
  if (response.ok) return answer;
  throw refusal(response.status, answer);
}

export const refusal = (status, answer) => new Error(answer?.detail ?? `HTTP ${status}`);

async function press(button) {
  const { post: path, body, then, ask, needs } = button.dataset;
  const field = button.form?.elements.text;
  if (needs && !field.value.trim()) {
    field.placeholder = field.ariaLabel = needs;
    return field.focus();
  }
  if (button.ariaDisabled || button.form?.reportValidity() === false || (ask && !confirm(ask))) return;
  const fields = JSON.parse(body);
  for (const [name, typed] of button.form ? new FormData(button.form) : []) {
    fields[name] = (fields[name] ?? "") + typed;
  }
  button.ariaDisabled = "true"; // `disabled` would drop the keyboard's focus
  try {
    const answer = await post(path, fields);
    if (then) location.assign(then.replace(/{(\w+)}/g, (_, key) => encodeURIComponent(answer[key])));
    else refresh();
  } catch (error) {
    complain(error);
  }
  button.ariaDisabled = null;
}

function remember(name, value) {
  document.cookie = `crewgate-${name}=${value}; path=/; max-age=31536000; samesite=lax`;
}

// The fields too, since a chat stores its text as the page closes.
function forgetUnsent() {
  for (const field of document.querySelectorAll("textarea")) field.value = "";
  sessionStorage.clear();
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  remember("theme", (dataset.theme = dark ? "light" : "dark"));
}

// The first click of two may move the rows or open another page, and so put something else under
// the pointer. The last click is kept in the tab's storage, which outlasts the page.
function dropSecondClick(event) {
  if (event.detail === 0) return dropSecondPress(event);
  const click = { at: Date.now(), x: event.clientX, y: event.clientY, acts: !!event.target.closest("[data-post]") };
  const last = JSON.parse(sessionStorage.getItem("last click")) ?? {};
  const soon = Math.abs(click.at - last.at) < DOUBLE_CLICK.ms;
  const near = Math.hypot(click.x - last.x, click.y - last.y) < DOUBLE_CLICK.pixels;
  if ((event.detail > 1 || (soon && near)) && (click.acts ||= last.acts)) drop(event);
  sessionStorage.setItem("last click", JSON.stringify(click));
}

// A key's click has no place on the screen, so it repeats only one on the same button.
let lastPress = {};
function dropSecondPress(event) {
  const press = { at: Date.now(), button: event.target.closest("[data-post]") };
  if (press.button && press.button === lastPress.button && press.at - lastPress.at < DOUBLE_CLICK.ms) drop(event);
  lastPress = press;
}

function drop(event) {
  event.preventDefault();
  event.stopPropagation();
}

addEventListener("click", dropSecondClick, { capture: true });
document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.post) press(button);
  if (button?.id === "theme") switchTheme();
  if (button?.dataset.language) {
    remember("language", button.dataset.language);
    location.reload();
  }
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.getAttribute("action") === "/sign-out") forgetUnsent();
  const buttons = form.querySelectorAll("[data-post]");
  if (form.dataset.open || buttons.length) event.preventDefault();
  if (form.dataset.open) location.assign(form.dataset.open + encodeURIComponent(form.elements.key.value.trim()));
  if (buttons.length === 1) press(buttons[0]); // Enter never chooses between yes and no
});

// A link to a task opens it, since a long trace starts folded.
const linked = document.getElementById(location.hash.slice(1));
if (linked instanceof HTMLDetailsElement) linked.open = true;
