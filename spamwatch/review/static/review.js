// Keys and conveniences. Every action is a plain form, which works without this.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const one = (selector, root = document) => root.querySelector(selector);
const rows = all("#lines li");
const current = () => document.activeElement.closest("#lines li");

function go(step) {
  const row = rows[Math.max(0, Math.min(rows.length - 1, rows.indexOf(current()) + step))];
  if (row) one("a", row).focus();
}

function mark(label) {
  const scope = one("[name=id]:checked") ? one(".bulk") : rows.length ? current() : document;
  if (scope) one(`[data-label=${label}]`, scope)?.click();
}

const keys = {
  j: () => go(1),
  k: () => go(-1),
  x: () => current() && one("input", current()).click(),
  a: () => one("#all")?.click(),
  h: () => mark("ham"),
  s: () => mark("spam"),
  z: () => one("#undo")?.click(),
  "/": () => one("[type=search]")?.focus(),
  Escape: () => one("#back")?.click(),
};

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("[type=search], select");
  if (keys[event.key] && !isTyping && !event.ctrlKey && !event.metaKey && !event.altKey) {
    event.preventDefault();
    if (!event.repeat || "jk".includes(event.key)) keys[event.key]();
  }
});

function showSelection() {
  for (const button of all(".bulk button")) button.disabled = !one("[name=id]:checked");
}

function rememberPlace(row) {
  if (row) for (const field of all("[name=at]")) field.value = rows.indexOf(row);
}

document.addEventListener("change", (event) => {
  if (event.target.id === "all") for (const box of all("[name=id]")) box.checked = event.target.checked;
  showSelection();
});
document.addEventListener("focusin", () => rememberPlace(current()));
document.addEventListener("submit", (event) => {
  if (event.submitter?.closest(".bulk")) rememberPlace(one("[name=id]:checked").closest("li"));
});

// The second half of a double click would land on the line that has moved up.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.matches("button")) event.preventDefault();
});

// After Back, a browser may show the page as it was.
addEventListener("pageshow", (event) => event.persisted && location.reload());

async function waitForTheRest() {
  while ((await fetch(location.href, { method: "HEAD" })).status === 202);
  location.reload();
}

showSelection();
if (one("#waiting")) waitForTheRest();
