// The set-up page: the fields that depend on a choice, and waiting for Feishu's QR code.

import { LANGUAGE } from "./console.js";
import { afterwards } from "./editing.js";

function follow(select, change) {
  select.addEventListener("change", () => change(select));
  change(select);
}

function show(id, isShown) {
  const fields = document.getElementById(id);
  fields.hidden = fields.disabled = !isShown;
}

follow(document.querySelector("[name=provider]"), (select) => {
  show("address", !select.value);
  select.form.elements.model.placeholder = select.selectedOptions[0].dataset.model;
});
follow(document.querySelector("[name=template]"), (select) => show("works-on", select.value === "dev-team"));

afterwards.feishu = async ({ id, url }) => {
  const code = document.querySelector("#feishu .code");
  code.querySelector("img").src = `/api/v1/setup/feishu/${id}/picture`;
  code.querySelector("a").href = url;
  code.hidden = false;
  try {
    for (;;) {
      const response = await fetch(`/api/v1/setup/feishu/${id}`, { headers: LANGUAGE }).catch(() => {
        throw new Error(document.body.dataset.offline);
      });
      const answer = await response.json();
      if (!response.ok) throw new Error(answer.detail);
      if (answer.remarks.length) return answer;
    }
  } finally {
    code.hidden = true;
  }
};
