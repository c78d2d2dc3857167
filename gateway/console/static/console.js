// What every page has: buttons that call the API, the theme and the language.

import { refresh } from "./live.js";

const toast = document.getElementById("toast");
let toastTimer;

export function complain(error) {
  toast.textContent = error.message;
  toast.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.hidden = true), 6000);
}

export async function post(path, body) {
  const isFile = body instanceof Blob;
  const response = await fetch(path, {
    method: "POST",
    headers: { "content-type": isFile ? "application/octet-stream" : "application/json" },
    body: isFile ? body : JSON.stringify(body),
  }).catch(() => {
    throw new Error(document.body.dataset.offline);
  });
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  throw new Error(answer.detail ?? `HTTP ${response.status}`);
}

async function press(button) {
  const { post: path, body, then, ask } = button.dataset;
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

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  remember("theme", (dataset.theme = dark ? "light" : "dark"));
}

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
  const buttons = form.querySelectorAll("[data-post]");
  if (form.dataset.open || buttons.length) event.preventDefault();
  if (form.dataset.open) location.assign(form.dataset.open + encodeURIComponent(form.elements.key.value.trim()));
  if (buttons.length === 1) press(buttons[0]); // Enter never chooses between yes and no
});

// A link to a task opens it, since a long trace starts folded.
const linked = document.getElementById(location.hash.slice(1));
if (linked instanceof HTMLDetailsElement) linked.open = true;
