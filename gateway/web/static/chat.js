// The composer, uploads, and replies as they are written.

import { complete } from "./completion.js";
import { complain, post } from "./console.js";
import { refresh } from "./live.js";

const [composer, field, picker, attached, scroller] = ["composer", "text", "files", "attached", "scroll"].map(
  (id) => document.getElementById(id),
);
const files = new Map(); // by their chips
const uploaded = new WeakMap(); // by file, its id: a message that is sent again must be the same
const drafts = new Map(); // by task
let following = true;
let sending = false;

function follow() {
  if (following) scroller.scrollTop = scroller.scrollHeight;
}

function showDrafts() {
  for (const place of document.querySelectorAll("[data-draft]")) {
    const draft = drafts.get(Number(place.dataset.draft));
    if (draft) place.textContent = draft.tool ? `${draft.tool} …` : draft.text;
  }
  follow();
}

function fitField() {
  field.style.height = "auto";
  field.style.height = `${field.scrollHeight}px`;
}

function attach(list) {
  for (const file of list) {
    const chip = Object.assign(document.createElement("button"), {
      type: "button",
      className: "chip",
      textContent: `${file.name} ×`,
      ariaLabel: `${composer.dataset.remove} ${file.name}`,
      onclick: () => detach(chip),
    });
    files.set(chip, file);
    attached.append(chip);
  }
}

function detach(chip) {
  files.delete(chip);
  chip.remove();
}

async function upload(file) {
  if (!uploaded.has(file)) uploaded.set(file, await post(`/api/v1/uploads?name=${encodeURIComponent(file.name)}`, file));
  return uploaded.get(file).id;
}

async function send() {
  const [text, chips] = [field.value, [...files.keys()]];
  if (sending || !(text.trim() || chips.length)) return;
  sending = following = true;
  field.value = "";
  try {
    const uploads = await Promise.all([...files.values()].map(upload));
    const { agent, chat } = composer.dataset;
    await post("/api/v1/chat", { text, agent, chat, files: uploads });
    chips.forEach(detach);
    const newest = document.getElementById("newest");
    if (newest) newest.click();
    else refresh();
  } catch (error) {
    field.value = text + field.value; // nothing typed is lost
    complain(error);
  }
  sending = false;
  fitField();
}

complete(field, document.getElementById("completions"));
field.addEventListener("input", fitField);
field.addEventListener("keydown", (event) => {
  // Safari ends a composition before this event, and marks it with the key code 229.
  const composing = event.isComposing || event.keyCode === 229;
  if (event.key !== "Enter" || event.shiftKey || composing || event.defaultPrevented) return;
  event.preventDefault();
  send();
});
field.addEventListener("paste", (event) => attach(event.clipboardData.files));
composer.addEventListener("submit", (event) => {
  event.preventDefault();
  send();
});
document.getElementById("attach").addEventListener("click", () => picker.click());
picker.addEventListener("change", () => {
  attach(picker.files);
  picker.value = "";
});
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  attach(event.dataTransfer.files);
});
scroller.addEventListener("scroll", () => {
  following = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
});
document.addEventListener("draft", ({ detail }) => {
  if (!drafts.has(detail.task)) refresh(); // its bubble may be missing
  drafts.set(detail.task, detail);
  showDrafts();
});
document.addEventListener("refreshed", () => {
  for (const [task, draft] of drafts) {
    // Once its bubble has come and gone, the draft must not return with the task's next turn.
    if (document.getElementById(`task-${task}`)) draft.shown = true;
    else if (draft.shown || drafts.size > 50) drafts.delete(task);
  }
  showDrafts();
});
document.querySelector(".rooms [aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
new ResizeObserver(follow).observe(scroller); // also runs at once
