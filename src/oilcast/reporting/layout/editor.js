// The list of a book's positions, and the dialog for one. Each saved change is a revision on the server.
const MAX_LISTED_POSITIONS = 100;
const SIGN_HINTS = {
  physical: "Positive for what you produce and sell, negative for what you buy and consume.",
  spot: "Positive for inventory that you hold.",
  call: "Positive buys the option, negative sells it.",
  put: "Positive buys the option, negative sells it.",
  collar: "Positive buys the ceiling and sells the floor (a consumer). Negative is a producer's.",
};
const positionDialog = document.querySelector("#position");
const positionForm = positionDialog.querySelector("form");
const positionFields = queryAll(".fields [name]", positionForm);
const getTrialTrades = () => JSON.parse(query.get("trades") || "[]");
const isStoredBook = query.has("revision");
let editedIndex = null; // null for a new position
let previewTimer;

async function sendJson(method, url, body) {
  const options = { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  return (await sendRequest(url, options)).json();
}

async function fetchBook() {
  if (!query.get("book")) return { positions: [], descriptions: [], notes: [] };
  const suffix = isStoredBook ? `?revision=${query.get("revision")}` : "";
  return (await sendRequest(`/books/${encodeURIComponent(query.get("book"))}${suffix}`)).json();
}
let bookPromise;
const getBook = () => (bookPromise ??= fetchBook());

// Another name must be new, unless `baseRevision` says which revision is replaced.
async function saveBook(name, positions, changes = {}, path = undefined, baseRevision = undefined) {
  if (!name.trim()) throw new Error("Give the book a name.");
  const base_revision = baseRevision ?? (name.trim() === query.get("book") ? Number(query.get("revision")) : 0);
  const saved = await sendJson("PUT", `/books/${encodeURIComponent(name.trim())}`, { positions, base_revision });
  openView({ book: saved.name, revision: saved.revision, ...changes }, path, "");
}

function createPositionItem({ positions, descriptions }, index, ...buttons) {
  const { name, counterparty } = positions[index];
  const words = [descriptions[index], counterparty && `with ${counterparty}`].filter(Boolean).join(", ");
  return createElement("li", {}, createElement("b", {}, name), createElement("span", {}, words), ...buttons);
}

async function listPositions(card) {
  const [book, filter] = [await getBook(), card.querySelector("input").value.toLowerCase()];
  const isMatch = (index) => `${Object.values(book.positions[index])} ${book.descriptions[index]}`.toLowerCase().includes(filter);
  const indices = [...book.positions.keys()].filter(isMatch);
  const items = indices.slice(0, MAX_LISTED_POSITIONS).map((index) => {
    const properties = { className: "tool", ariaLabel: `Edit ${book.positions[index].name}`, onclick: () => openPosition(index) };
    return createPositionItem(book, index, createElement("button", properties, "Edit"));
  });
  card.querySelector("ol").replaceChildren(...items);
  const count = items.length < book.positions.length ? `${items.length} of ${book.positions.length.toLocaleString("en")} positions.` : "";
  card.querySelector(".caption").textContent = [count, ...book.notes].join(" ");
}

async function openPosition(index) {
  const record = index === null ? {} : (await getBook()).positions[index];
  editedIndex = index;
  positionForm.reset();
  for (const field of positionFields.filter(({ name }) => name in record)) {
    const value = String(record[field.name]);
    if (field.options && ![...field.options].some((option) => option.value === value)) field.add(new Option(value));
    field.value = value;
  }
  positionForm.elements.bookName.value = isStoredBook ? query.get("book") : "";
  positionForm.querySelector("h2").textContent = index === null ? "A new position" : "Edit the position";
  positionForm.querySelector("[value=delete]").hidden = index === null;
  positionForm.querySelector("[value=try]").hidden = index !== null || !query.get("book");
  positionForm.querySelector("details").open = queryAll("details [name]", positionForm).some(({ value }) => value);
  showErrors();
  previewPosition();
  positionDialog.showModal();
}

// A field that the instrument does not use stays visible while it has a value, so that none is dropped unseen.
function readPosition() {
  const instrument = positionForm.elements.instrument.value;
  for (const field of positionFields) {
    const { instruments } = field.parentElement.dataset;
    field.parentElement.hidden = Boolean(instruments) && !instruments.split(" ").includes(instrument) && !field.value;
  }
  document.querySelector("#sign-hint").textContent = SIGN_HINTS[instrument] ?? "Positive gains when prices rise (a consumer's hedge). Negative is a producer's.";
  const entries = positionFields.map(({ name, value }) => [name, value.trim()]).filter(([, value]) => value);
  return { name: instrument, market: "", quantity: "", ...Object.fromEntries(entries) };
}

function showErrors({ errors = [], message = "" } = {}) {
  const removeRow = (text) => text.replace(/^Row \d+[^:]*: /, "");
  const unassigned = new Set(errors);
  for (const field of positionFields) {
    const matches = errors.filter(({ column }) => column === field.name && field.checkVisibility());
    for (const error of matches) unassigned.delete(error);
    field.ariaInvalid = matches.length > 0;
    field.nextElementSibling.textContent = matches.map((error) => removeRow(error.message)).join(" ");
  }
  const text = errors.length ? [...unassigned].map((error) => removeRow(error.message)).join(" ") : message;
  showMessage(positionForm.querySelector("[role=alert]"), text);
}

const checkPosition = (record) => sendJson("POST", "/positions", { positions: [record], as_of: query.get("date") });

function previewPosition() {
  const [record, reading] = [readPosition(), positionForm.querySelector(".reading")];
  reading.textContent = "";
  clearTimeout(previewTimer);
  if (!record.market || !record.quantity) return;
  previewTimer = setTimeout(async () => {
    const book = await checkPosition(record).catch(() => null);
    if (book && JSON.stringify(record) === JSON.stringify(readPosition())) reading.textContent = `Read as: ${book.descriptions[0]}.`;
  }, 250);
}

async function submitPosition(action) {
  const [{ positions }, name] = [await getBook(), positionForm.elements.bookName.value];
  if (action === "delete") return saveBook(name, positions.toSpliced(editedIndex, 1));
  const [record] = (await checkPosition(readPosition())).positions;
  if (action === "try") return openView({ trades: JSON.stringify([...getTrialTrades(), record]) }, undefined, "");
  return saveBook(name, editedIndex === null ? [...positions, record] : positions.with(editedIndex, record));
}

positionForm.addEventListener("input", previewPosition);
positionForm.addEventListener("submit", (event) => {
  event.preventDefault();
  submitPosition(event.submitter.value).catch(showErrors);
});
// Enter would press the first submit button, which is Delete.
positionForm.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches("input")) return;
  event.preventDefault();
  positionForm.requestSubmit(positionForm.querySelector("[value=save]"));
});

actions.addPosition = () => openPosition(null);
actions.saveTrialTrades = async () => {
  const name = isStoredBook ? query.get("book") : prompt(`${query.get("book")} is read-only here. Save a copy as:`);
  if (name !== null) await saveBook(name, [...(await getBook()).positions, ...getTrialTrades()], { trades: "" });
};
for (const card of queryAll("#positions")) {
  card.querySelector("input").addEventListener("input", () => listPositions(card));
  listPositions(card).catch((error) => showMessage(document.querySelector("#failure"), error.message));
}
