// Makes an API token, and shows its secret once.

import { complain, post } from "./console.js";
import { refresh } from "./live.js";

const form = document.getElementById("new-token");

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { label, person } = form.elements;
  try {
    const made = await post("/api/v1/tokens", { name: label.value, person: person?.value, admin: person?.value === "" });
    form.querySelector("code").textContent = made.token;
    form.querySelector("[role=status]").hidden = false;
    label.value = "";
    refresh();
  } catch (error) {
    complain(error);
  }
});
