// What pages do beside charts: copy, filter, and open the part that a link points to.
document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const code = target.parentElement.querySelector("code");
  getSelection().selectAllChildren(code);
  // Browsers offer the clipboard only on secure origins; elsewhere the text stays selected.
  await navigator.clipboard?.writeText(code.textContent);
  target.textContent = navigator.clipboard ? "Copied" : "Selected";
});

document.addEventListener("input", ({ target }) => {
  if (!target.dataset.filter) return;
  const words = target.value.toLowerCase().split(/\s+/);
  for (const item of document.querySelectorAll(target.dataset.filter)) {
    const text = (item.dataset.words ?? item.textContent).toLowerCase();
    item.hidden = !words.every((word) => text.includes(word));
  }
});

function reveal(hash) {
  const part = document.getElementById(hash.slice(1));
  if (part?.matches("details")) Object.assign(part, { open: true, hidden: false });
}
document.addEventListener("click", ({ target }) => reveal(target.closest("a")?.hash ?? ""));
addEventListener("hashchange", () => reveal(location.hash));
reveal(location.hash);
