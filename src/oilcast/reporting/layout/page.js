// The URL fragment mirrors the selection, as #market=wti&sampling=daily, so that a link can share it.
const readFragment = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
let selection = readFragment();

const sectionMenu = document.querySelector("#sections") ?? document.createElement("select");
const listHeadings = () => [document.body, ...queryAll("main h2").filter(isVisible)];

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
  for (const button of queryAll(".tabs [name]")) {
    button.setAttribute("aria-pressed", button.value === selection[button.name]);
    button.disabled = button.name === "sampling" && !samplings.includes(button.value);
  }
  const options = listHeadings().map((heading, index) => new Option(index ? heading.textContent : "Top", index));
  sectionMenu.replaceChildren(Object.assign(new Option("Go to section", ""), { hidden: true }), ...options);
  sectionMenu.hidden = options.length < 4;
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
    const group = document.querySelector(`.tabs [aria-label=${name}]`);
    const createTab = (value) => Object.assign(document.createElement("button"), { name, value, textContent: value });
    group.replaceChildren(...values.map(createTab));
    group.hidden = values.length < 2;
  }
  for (const plot of queryAll(".plot")) viewportObserver.observe(plot);
  for (const button of queryAll("#workbook")) button.hidden = isSandboxed;
  showSelection();
  showDataAge();
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".tabs [name]")) selectTab(target);
  else if (target.matches("[data-download]")) downloadCsv(target);
  else if (target.matches("#workbook")) saveFile("forecasts.xlsx", decodeBase64(target.dataset.content), XLSX_TYPE);
  else if (target.matches("[data-zoom]")) zoomPlot(target.closest(".card").querySelector(".plot"), Number(target.dataset.zoom));
});
sectionMenu.addEventListener("change", () => {
  listHeadings()[sectionMenu.value].scrollIntoView();
  sectionMenu.value = "";
});
addEventListener("hashchange", () => {
  selection = readFragment();
  showSelection();
});
initializePage();
