// Importing a file: map its unknown columns, correct its rows, read it in words, and save it.
const MAX_LISTED_ROWS = 100;
const MAX_FILE_BYTES = 4_000_000;
const fileInput = document.querySelector("#file");
const importDialog = document.querySelector("#import");
const importForm = importDialog.querySelector("form");
const importAlert = importForm.querySelector("[role=alert]");
let upload; // content, mapping (the confirmed), proposals, table (if it has errors), book (if it has none)

// The edited rows, under their own headers and at their own row numbers.
function formatEditedTable({ headers, rows, separator }) {
  const formatLine = (cells) => cells.map((cell) => `"${cell.replaceAll('"', '""')}"`).join(separator || ",");
  const lines = [formatLine(headers)];
  for (const [number, cells] of Object.entries(rows)) lines[Math.max(number - 1, 1)] = formatLine(cells);
  return `${lines.join("\n")}\n`;
}

function createMappingStep({ headers = [], rows = {} }) {
  const items = Object.entries(upload.proposals).map(([header, column]) => {
    const options = ["ignore", ...importDialog.dataset.columns.split(" ")].map((name) => new Option(name, name, false, name === column));
    const onchange = ({ target }) => (upload.proposals[header] = target.value);
    const samples = [...new Set(Object.values(rows).map((cells) => cells[headers.indexOf(header)]).filter(Boolean))];
    const select = createElement("select", { onchange, ariaLabel: header }, ...options);
    return createElement("li", {}, createElement("b", {}, header), createElement("span", {}, samples.slice(0, 3).join(", ")), select);
  });
  return [createElement("h3", {}, "What do these columns mean?"), createElement("ol", { className: "positions" }, ...items)];
}

function createErrorStep(errors, table) {
  const createWarning = ({ message }) => createElement("p", { className: "warning" }, message);
  const byRow = Map.groupBy(errors, ({ row }) => (table?.rows[row] ? row : null));
  const blocks = [createElement("h3", {}, `${errors.length} to correct`), ...(byRow.get(null) ?? []).slice(0, MAX_LISTED_ROWS).map(createWarning)];
  byRow.delete(null);
  for (const [row, rowErrors] of [...byRow].slice(0, MAX_LISTED_ROWS)) {
    const fields = table.rows[row].map((value, index) => {
      const oninput = ({ target }) => {
        table.rows[row][index] = target.value;
        upload.isEdited = true;
      };
      const ariaInvalid = rowErrors.some(({ column }) => table.column_indices[column] === index);
      const input = createElement("input", { value, oninput, ariaInvalid, ariaLabel: `Row ${row}, ${table.headers[index]}` });
      return createElement("label", {}, table.headers[index] ?? "", input);
    });
    blocks.push(createElement("div", { className: "invalid-row" }, ...rowErrors.map(createWarning), createElement("div", { className: "cells" }, ...fields)));
  }
  if (byRow.size > MAX_LISTED_ROWS) blocks.push(createElement("p", {}, `${byRow.size - MAX_LISTED_ROWS} more rows follow these.`));
  return blocks;
}

function createReviewStep(book) {
  const items = [...book.positions.keys()].slice(0, MAX_LISTED_ROWS).map((index) => createPositionItem(book, index));
  const count = book.positions.length.toLocaleString("en");
  return [
    createElement("h3", {}, `Read as ${count} position${count === "1" ? "" : "s"}${items.length < book.positions.length ? `; the first ${items.length}` : ""}`),
    createElement("ol", { className: "positions" }, ...items),
    ...book.notes.map((note) => createElement("p", { className: "caption" }, note)),
  ];
}

async function checkUpload() {
  if (upload.isEdited) Object.assign(upload, { content: formatEditedTable(upload.table), isEdited: false });
  const parameters = new URLSearchParams(Object.entries(upload.proposals).map((pair) => ["map", pair.join("=")]));
  if (query.get("date")) parameters.set("as_of", query.get("date"));
  let steps;
  try {
    const body = new FormData();
    body.set("positions", new Blob([upload.content]));
    upload.book = await (await sendRequest(`/positions?${parameters}`, { method: "POST", body })).json();
    steps = createReviewStep(upload.book);
  } catch ({ errors, mapping = {}, table, message }) {
    Object.assign(upload, { book: null, table, proposals: { ...upload.proposals, ...mapping } });
    // Errors found under a proposed mapping may vanish with another, so they wait until it is confirmed.
    steps = Object.keys(mapping).length ? [] : createErrorStep(errors ?? [{ message }], table);
  }
  if (Object.keys(upload.proposals).length && !upload.book) steps.unshift(...createMappingStep(upload.table ?? {}));
  document.querySelector("#import-steps").replaceChildren(...steps);
  importForm.querySelector("[value=check]").hidden = Boolean(upload.book);
  importForm.querySelector("[value=save]").hidden = importForm.elements.bookName.parentElement.hidden = !upload.book;
  showMessage(importAlert, "");
}

async function saveUpload() {
  const name = importForm.elements.bookName.value.trim();
  const { books } = await (await sendRequest("/books")).json();
  const revision = books.find((book) => book.name === name)?.revision ?? 0;
  const isConfirmed = !revision || name === query.get("book") || confirm(`${name} exists. Save this file as its next revision?`);
  if (isConfirmed) await saveBook(name, upload.book.positions, { trades: "", run: "" }, "/desk/book", revision);
}

// The content is copied at once: a browser cannot read a chosen file after it was saved again.
fileInput.addEventListener("change", async () => {
  const [file] = fileInput.files;
  if (!file) return;
  upload = { content: await file.slice(0, MAX_FILE_BYTES + 1).arrayBuffer(), proposals: {} };
  fileInput.value = "";
  importForm.querySelector("h2").textContent = `Import ${file.name}`;
  importForm.elements.bookName.value = file.name.replace(/\.\w+$/, "").replace(/[^\p{L}\p{N}_-]+/gu, " ").slice(0, 60).trim();
  await checkUpload();
  if (!importDialog.open) importDialog.showModal();
});
importForm.addEventListener("submit", (event) => {
  event.preventDefault();
  (upload.book ? saveUpload() : checkUpload()).catch((error) => showMessage(importAlert, error.message));
});
actions.chooseFile = () => fileInput.click();
