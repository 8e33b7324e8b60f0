// The URL fragment mirrors the selection, as #market=wti&sampling=daily, so that a link can share it.
const readFragment = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
let selection = readFragment();

function listTabValues(name, market) {
  const sections = queryAll("section").filter(({ dataset }) => !market || dataset.market === market);
  return [...new Set(sections.map(({ dataset }) => dataset[name]).filter(Boolean))];
}

function showSelection() {
  const markets = listTabValues("market");
  const market = markets.includes(selection.market) ? selection.market : markets[0];
  const samplings = listTabValues("sampling", market);
  selection = { market, sampling: samplings.includes(selection.sampling) ? selection.sampling : samplings[0] };
  for (const element of queryAll("[data-market]")) {
    element.hidden = Object.entries(selection).some(([name, value]) => ![value, ""].includes(element.dataset[name] ?? ""));
  }
  for (const button of queryAll("nav [name]")) {
    button.setAttribute("aria-pressed", button.value === selection[button.name]);
    button.disabled = button.name === "sampling" && !samplings.includes(button.value);
  }
}

function selectTab({ name, value }) {
  selection[name] = value;
  showSelection();
  // A sandboxed frame has a blob URL, which cannot be changed.
  if (!isSandboxed) history.replaceState(null, "", `#${new URLSearchParams(selection)}`);
}

// Ages are computed here, so that they are right on the day of reading.
function showDataAge() {
  const now = new Date();
  const today = Date.UTC(now.getFullYear(), now.getMonth(), now.getDate());
  for (const note of queryAll("[data-target]")) note.hidden = Date.parse(note.dataset.target) >= today;
  for (const time of queryAll(".age time")) {
    const days = Math.round((today - Date.parse(time.dateTime)) / 86_400_000);
    const age = days > 0 ? `, ${days.toLocaleString("en")} day${days === 1 ? "" : "s"} ago` : "";
    time.textContent = time.dateTime + age;
    time.classList.toggle("stale", days > 14);
  }
}

function initializePage() {
  for (const name of ["market", "sampling"]) {
    const values = listTabValues(name);
    const group = document.querySelector(`nav [aria-label=${name}]`);
    const createTab = (value) => Object.assign(document.createElement("button"), { name, value, textContent: value });
    group.replaceChildren(...values.map(createTab));
    group.hidden = values.length < 2;
  }
  for (const plot of queryAll(".plot")) viewportObserver.observe(plot);
  for (const button of queryAll("#workbook")) button.hidden = isSandboxed;
  showSelection();
  showDataAge();
}

// The response's sections replace this page's, but for the form: it keeps its file for the next scenario.
async function submitForm(form) {
  const [button, message] = [form.querySelector("button"), form.querySelector("[role=alert]")];
  form.ariaBusy = button.disabled = true;
  try {
    const response = await fetch(location.pathname + location.search, { method: "POST", body: new FormData(form) });
    const text = await response.text();
    const page = new DOMParser().parseFromString(text, "text/html");
    const error = page.querySelector("form [role=alert]")?.textContent ?? `HTTP ${response.status}: ${text.slice(0, 300)}`;
    if (!response.ok) throw new Error(error);
    const section = form.closest("section");
    page.querySelector("form").closest("section").remove();
    queryAll("section").forEach((other) => other === section || other.remove());
    section.after(...page.querySelector("main").children);
    document.querySelector("#workbook")?.replaceWith(page.querySelector("#workbook"));
    document.querySelector("header").replaceWith(page.querySelector("header"));
    Object.assign(message, { textContent: error, hidden: !error });
    initializePage();
  } catch (error) {
    Object.assign(message, { textContent: error.message, hidden: false });
  } finally {
    form.ariaBusy = button.disabled = false;
  }
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("nav [name]")) selectTab(target);
  else if (target.matches("[data-download]")) downloadCsv(target);
  else if (target.matches("#workbook")) downloadWorkbook(target);
  else if (target.matches("[data-zoom]")) zoomPlot(target.closest(".card").querySelector(".plot"), Number(target.dataset.zoom));
});
document.addEventListener("submit", (event) => {
  event.preventDefault();
  submitForm(event.target);
});
addEventListener("hashchange", () => {
  selection = readFragment();
  showSelection();
});
initializePage();
