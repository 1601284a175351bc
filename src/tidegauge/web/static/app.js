// What the web app does beside the report's scripts: follow a job, and apply filters.
const address = new URL(location);
if (address.searchParams.has("token")) {
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

async function follow(panel) {
  const response = await fetch(`/api/jobs/${panel.dataset.job}`).catch(() => null);
  const job = response?.ok ? await response.json() : null;
  if (response && job?.state !== "running") return location.reload();
  panel.querySelector("span").textContent = job?.label ?? "Waiting for the server";
  if (job?.done) Object.assign(panel.querySelector("progress"), { max: job.total, value: job.done });
  setTimeout(follow, 400, panel);
}
document.querySelectorAll("[data-job]").forEach(follow);

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  search.focus();
});
