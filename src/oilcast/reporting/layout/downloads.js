const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const decodeBase64 = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
const readCardData = (card) => JSON.parse(queryAll("script", card).at(-1).textContent);

// A sandboxed frame, such as MLflow's artifact viewer, cannot start a download.
const isSandboxed = window.top !== window && window.origin === "null";
const XLSX_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";

function saveFile(name, content, type) {
  const href = URL.createObjectURL(new Blob([content], { type }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function formatCsvCell(value) {
  if (typeof value !== "string") return value ?? "";
  const text = value.replace(/^(?=\s*[=+@-]|[\t\r])/, "'");
  return /[,"\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

// A row for each x value and a column for each trace. An x value that repeats within a trace gets further rows.
function formatChartCsv({ data, layout }) {
  const unescapeText = (text = "") => new DOMParser().parseFromString(text, "text/html").documentElement.textContent;
  const [x, y] = data[0]?.orientation === "h" ? ["y", "x"] : ["x", "y"];
  const [xAxis, unit] = [layout[`${x}axis`], unescapeText(layout[`${y}axis`].title?.text)];
  const rows = new Map();
  data.forEach((trace, traceIndex) => {
    const occurrences = new Map();
    trace[x].forEach((value, index) => {
      occurrences.set(value, (occurrences.get(value) ?? 0) + 1);
      const key = `${occurrences.get(value)} ${value}`;
      if (!rows.has(key)) rows.set(key, [xAxis.type === "category" ? unescapeText(value) : value, ...data.map(() => null)]);
      rows.get(key)[traceIndex + 1] = trace[y][index];
    });
  });
  const body = [...rows.values()];
  if (xAxis.type !== "category") body.sort(([first], [second]) => (first > second) - (first < second));
  const header = [
    unescapeText(xAxis.title?.text) || (xAxis.type === "date" ? "date" : "name"),
    ...data.map(({ meta }) => (meta && unit ? `${meta} (${unit})` : meta || unit || "value")),
  ];
  return [header, ...body].map((row) => `${row.map(formatCsvCell).join(",")}\n`).join("");
}

function downloadCsv(button) {
  const content = readCardData(button.closest(".card"));
  const text = typeof content === "string" ? content : formatChartCsv(content);
  if (isSandboxed) {
    const dialog = document.querySelector("dialog");
    dialog.querySelector("button").onclick = () => dialog.close();
    dialog.querySelector("textarea").value = text;
    dialog.showModal();
    dialog.querySelector("textarea").select();
    return;
  }
  const { market, sampling, inputs } = button.closest("section").dataset;
  const name = [market, sampling, button.dataset.download].join("-").split("-").filter(Boolean);
  const parts = [...new Set(name), ...(inputs.match(/[\p{L}\p{N}+=%@.-]+/gu) ?? [])];
  saveFile(`${parts.join("-").slice(0, 180)}.csv`, text, "text/csv");
}

