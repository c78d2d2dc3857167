// The files of the next message. Each goes up as soon as it is chosen, and its chip calls it off.

import { LANGUAGE, complain, refusal } from "./console.js";

const list = document.getElementById("attached");
const { remove, largest, most, tooLarge, tooMany } = list.dataset;
const chosen = new Set();
const calledOff = () => new DOMException("called off", "AbortError");
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

export const attachments = () => [...chosen];

// An upload that failed is tried again; one that is done keeps its id, so a repeat is the same message.
export async function uploadedIds(some) {
  const ids = await Promise.all(some.map((each) => each.id ?? upload(each)));
  if (some.some((each) => !chosen.has(each))) throw calledOff();
  return ids;
}

export function attach(files) {
  for (const file of files) {
    if (chosen.size >= most) return complain(new Error(tooMany));
    if (file.size > largest) complain(new Error(tooLarge.replace("{name}", () => file.name)));
    else add(file);
  }
}

export function detach(attachment) {
  chosen.delete(attachment);
  attachment.request.abort();
  attachment.chip.remove();
}

function add(file) {
  const chip = element("button", { type: "button", className: "chip", ariaLabel: `${remove} ${file.name}` });
  const attachment = { file, chip, bar: element("progress", { max: file.size || 1 }) };
  chip.append(element("span", { className: "line", textContent: file.name }), attachment.bar, "×");
  chip.onclick = () => detach(attachment);
  chosen.add(attachment);
  list.append(chip);
  upload(attachment);
}

// `fetch` tells nothing of how much has been sent.
function upload(attachment) {
  const { file, chip, bar } = attachment;
  const request = (attachment.request = new XMLHttpRequest());
  chip.classList.remove("wrong");
  Object.assign(bar, { hidden: false, value: 0 });
  attachment.id = new Promise((resolve, reject) => {
    request.upload.onprogress = ({ loaded }) => (bar.value = loaded);
    request.onload = () =>
      request.response?.id ? resolve(request.response.id) : reject(refusal(request.status, request.response));
    request.onerror = () => reject(new Error(document.body.dataset.offline));
    request.onabort = () => reject(calledOff());
    request.onloadend = () => (bar.hidden = true);
  });
  attachment.id.catch((error) => {
    attachment.id = null;
    chip.classList.add("wrong");
    if (error.name !== "AbortError") complain(error);
  });
  request.open("POST", `/api/v1/uploads?name=${encodeURIComponent(file.name)}`);
  request.responseType = "json";
  const headers = { "content-type": "application/octet-stream", ...LANGUAGE };
  for (const header of Object.entries(headers)) request.setRequestHeader(...header);
  request.send(file);
  return attachment.id;
}
