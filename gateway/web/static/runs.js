// The list of workflows: a payload must be JSON before a run can start.

import "./console.js";

document.addEventListener("input", ({ target: field }) => {
  if (!field.dataset.json) return;
  try {
    if (field.value.trim()) JSON.parse(field.value);
    field.setCustomValidity("");
  } catch {
    field.setCustomValidity(field.dataset.json);
  }
});
