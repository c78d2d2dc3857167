// Completes `@name` anywhere, and `/command` at the start.

const TYPED = /(?:^(\/)|(?<![A-Za-z0-9])[@＠])([^\s@＠]*)$/;

export function complete(field, list) {
  const options = [...list.children];
  let shown = [];
  let chosen = 0;
  const typed = () => TYPED.exec(field.value.slice(0, field.selectionStart));

  function choose(index) {
    chosen = (index + shown.length) % shown.length;
    for (const option of options) option.ariaSelected = option === shown[chosen];
    field.setAttribute("aria-activedescendant", shown[chosen].id);
    shown[chosen].scrollIntoView({ block: "nearest" });
  }

  function close() {
    list.hidden = true;
    field.removeAttribute("aria-activedescendant");
  }

  function offer() {
    const match = typed();
    const fits = ({ dataset }) =>
      dataset.insert[0] === (match[1] ?? "@") &&
      JSON.parse(dataset.words).some((word) => word.toLowerCase().startsWith(match[2].toLowerCase()));
    shown = match ? options.filter(fits) : [];
    if (!shown.length) return close();
    for (const option of options) option.hidden = !shown.includes(option);
    list.hidden = false;
    choose(0);
  }

  function take(option) {
    const start = typed()?.index ?? field.selectionStart;
    field.setRangeText(`${option.dataset.insert} `, start, field.selectionStart, "end");
    close();
  }

  field.addEventListener("input", offer);
  field.addEventListener("blur", close);
  field.addEventListener("keydown", (event) => {
    if (list.hidden || event.isComposing) return;
    // A command that is typed in full is sent by the first Enter.
    if (event.key === "Enter" && field.value[0] === "/" && field.value === shown[chosen].dataset.insert) return close();
    if (event.key === "ArrowDown") choose(chosen + 1);
    else if (event.key === "ArrowUp") choose(chosen - 1);
    else if (event.key === "Enter" || event.key === "Tab") take(shown[chosen]);
    else if (event.key === "Escape") close();
    else return;
    event.preventDefault();
  });
  list.addEventListener("mousedown", (event) => {
    event.preventDefault(); // the field keeps the focus
    const option = event.target.closest("[role=option]");
    if (option) take(option);
  });
}
