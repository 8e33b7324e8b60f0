{% include "downloads.js" %}{% include "charts.js" %}{% include "page.js" %}
// The URL's query is the whole state of a page, so reload, Back and a link show the same thing.
const query = new URLSearchParams(location.search);
const viewForm = document.querySelector("#view");
let hasScrolled = false;
for (const type of ["wheel", "pointerdown", "keydown"]) addEventListener(type, () => (hasScrolled = true), { passive: true });
const STATUS_INTERVAL_MILLISECONDS = 10_000;

function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function showMessage(element, text) {
  Object.assign(element, { textContent: text, hidden: !text });
}

function openView(changes, path = location.pathname, fragment = location.hash) {
  const entries = Object.entries({ ...Object.fromEntries(query), ...changes }).filter(([, value]) => value);
  const url = new URL(`${path}?${new URLSearchParams(entries)}${fragment}`, location);
  const isSameDocument = url.pathname === location.pathname && url.searchParams.toString() === query.toString();
  if (isSameDocument) location.reload();
  else location.assign(url);
}

async function sendRequest(url, options) {
  const response = await fetch(url, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server did not respond. Is oilcast serve running?");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({ message: `The server failed, with status ${response.status}.` }));
  throw Object.assign(new Error(body.message), body);
}

// The server sends a line of JSON for each step. Leaving the page, or `signal`, cancels its work.
async function runJob(name, onProgress, signal) {
  const response = await sendRequest(`/desk/panels/${name}?${query}`, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let buffer = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (buffer + chunk.value).split("\n");
    buffer = lines.pop();
    for (const message of lines.map((line) => JSON.parse(line))) {
      if (message.error) throw new Error(message.error);
      if (!("progress" in message)) return message;
      onProgress(...(message.progress ?? ["Waiting for other requests"]));
    }
  }
  throw new Error("The server failed. Its log has the cause.");
}

async function loadPanel(panel) {
  const [label, bar, controller] = [createElement("span", {}, "Computing"), createElement("progress"), new AbortController()];
  const cancel = createElement("button", { className: "tool", onclick: () => controller.abort() }, "Cancel");
  panel.replaceChildren(createElement("div", { className: "card pending" }, label, bar, cancel));
  panel.ariaBusy = true;
  const showProgress = (text, doneCount, total) => {
    label.textContent = total > 1 ? `${text}: ${doneCount + 1} of ${total}` : text || "Computing";
    if (total > 1) bar.value = doneCount / total;
  };
  try {
    panel.innerHTML = (await runJob(panel.dataset.panel, showProgress, controller.signal)).html;
    initializePage();
  } catch (error) {
    const message = createElement("p", { className: "warning", role: "alert" }, controller.signal.aborted ? "Cancelled." : error.message);
    const retry = createElement("button", { className: "tool", onclick: () => loadPanel(panel) }, "Try again");
    panel.replaceChildren(createElement("div", { className: "card pending" }, message, retry));
  }
  panel.ariaBusy = false;
}

// One at a time: they share paths and fits, and the first is on the screen soonest.
async function loadPanels() {
  const heading = document.getElementById(location.hash.slice(1));
  for (const panel of queryAll(".panel")) {
    await loadPanel(panel);
    if (heading && !hasScrolled) heading.scrollIntoView(); // the panels above it have grown
  }
}

function markStaleResults() {
  const isStale = queryAll("#unapplied, #outdated").some((banner) => !banner.hidden);
  document.querySelector("main").classList.toggle("stale", isStale);
}

async function checkRevision() {
  if (document.hidden) return;
  const url = `/desk/revision?${new URLSearchParams({ book: query.get("book") ?? "" })}`;
  const revision = await fetch(url).then((response) => (response.ok ? response.text() : null), () => null);
  if (revision) document.querySelector("#outdated").hidden = revision === document.body.dataset.revision;
  markStaleResults();
}

const actions = {
  closeDialog: (button) => button.closest("dialog").close(),
  reloadLatest: () => openView({ revision: "" }),
  tryTrades: (button) => openView({ trades: JSON.stringify([...getTrialTrades(), ...JSON.parse(button.dataset.value)]), run: "" }, undefined, ""),
  async printPage() {
    await Promise.all([plotlyLoaded, panelsLoaded]);
    print();
  },
  async downloadDeskWorkbook(button) {
    const label = button.textContent;
    button.disabled = true;
    try {
      const { name, content } = await runJob("workbook", () => (button.textContent = "Computing…"));
      saveFile(name, decodeBase64(content), XLSX_TYPE);
    } finally {
      Object.assign(button, { disabled: false, textContent: label });
    }
  },
};

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-action]");
  if (!button) return;
  event.preventDefault();
  try {
    await actions[button.dataset.action](button);
  } catch (error) {
    showMessage(document.querySelector("#failure"), error.message);
    scrollTo(0, 0);
  }
});

const readViewForm = () => Object.fromEntries(new FormData(viewForm));
viewForm.reset();
const appliedFields = readViewForm();
viewForm.addEventListener("input", ({ target }) => {
  if (target.matches("select")) return viewForm.requestSubmit();
  document.querySelector("#unapplied").hidden = JSON.stringify(readViewForm()) === JSON.stringify(appliedFields);
  markStaleResults();
});
viewForm.addEventListener("submit", (event) => {
  event.preventDefault();
  const fields = readViewForm();
  openView(fields.book === appliedFields.book ? fields : { ...fields, revision: "", trades: "", run: "" });
});

// A panel's options, such as a hedging policy.
for (const form of queryAll("form[data-run]")) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const data = new FormData(form);
    const fields = queryAll("[name]", form).map(({ name }) => [name, data.getAll(name).join(" ")]);
    const run = [...new Set([...(query.get("run") ?? "").split(" "), form.dataset.run])].join(" ").trim();
    openView({ ...Object.fromEntries(fields), run }, undefined, `#${form.previousElementSibling.id}`);
  });
}

// A page from the back-forward cache has lost its requests, and may hold edited fields.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
addEventListener("focus", checkRevision);
setInterval(checkRevision, STATUS_INTERVAL_MILLISECONDS);
document.querySelector(".controls").open = matchMedia("(min-width: 601px)").matches;
const panelsLoaded = loadPanels();
{% include "editor.js" %}
{% include "import.js" %}
