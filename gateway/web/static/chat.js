// The composer, and replies as they are written.

import { complete } from "./completion.js";
import { complain, post } from "./console.js";
import { refresh, refreshParts } from "./live.js";
import { attach, attachments, detach, uploadedIds } from "./uploads.js";

const [composer, field, picker, scroller] = ["composer", "text", "files", "scroll"].map((id) =>
  document.getElementById(id),
);
// In the tab's storage, which outlasts the page and even the session.
const UNSENT = `unsent ${composer.dataset.writer} ${composer.dataset.room}`;
const DRAFTS = `/drafts?${new URLSearchParams({ room: composer.dataset.room })}`;
let written = new Map(); // by the id of a reply in the making, what it last showed
let following = true;
let sending = false;

function follow() {
  if (following) scroller.scrollTop = scroller.scrollHeight;
}

// A reply's draft ends a moment before its message is stored, and must not blink meanwhile.
function holdDrafts() {
  const places = [...document.querySelectorAll(".writing")];
  for (const place of places) if (!place.firstChild) place.append(...(written.get(place.id) ?? []));
  written = new Map(places.map((place) => [place.id, [...place.childNodes]]));
  follow();
}

function fitField() {
  field.style.height = "auto";
  field.style.height = `${field.scrollHeight}px`;
}

function keepUnsent() {
  try {
    sessionStorage.setItem(UNSENT, field.value);
  } catch {
    sessionStorage.removeItem(UNSENT); // too long to keep, and an older text would mislead
  }
}

async function send() {
  if (sending || !(field.value.trim() || attachments().length)) return;
  sending = following = true;
  composer.ariaBusy = "true";
  let text = "";
  try {
    // The text stays in its field until the files are there. Removing one calls off the sending.
    const chosen = attachments();
    const files = await uploadedIds(chosen);
    [text, field.value] = [field.value, ""];
    const { agent, chat } = composer.dataset;
    await post("/api/v1/chat", { text, agent, chat, files });
    chosen.forEach(detach);
    const newest = document.getElementById("newest");
    if (newest) newest.click();
    else refresh();
  } catch (error) {
    field.value = text + field.value; // nothing typed is lost
    if (error.name !== "AbortError") complain(error);
  }
  sending = false;
  composer.ariaBusy = null;
  keepUnsent();
  fitField();
}

field.value ||= sessionStorage.getItem(UNSENT) ?? "";
fitField();
holdDrafts();
addEventListener("pagehide", () => sending || keepUnsent()); // a completed name sends no `input`
field.addEventListener("input", keepUnsent);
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
document.addEventListener("draft", () => refreshParts(DRAFTS)); // the server sets them as Markdown
document.addEventListener("refreshed", holdDrafts);
document.querySelector(".rooms [aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
new ResizeObserver(follow).observe(scroller); // also runs at once
