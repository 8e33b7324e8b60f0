const LIGHT_INK = "#1b2430";
const PRINT_SIZE = { width: 670, height: 250 }; // fits A4 and Letter within the margins of page.css
const MAX_HALF_WIDTH_LABEL_LENGTH = 14;
const darkMode = matchMedia("(prefers-color-scheme: dark)");
const isTouchScreen = matchMedia("(pointer: coarse)").matches;
const focusedValues = new WeakMap(); // by plot: the x value that the pointer or the arrow keys last selected

let isPrinting = false;

// An offline page embeds the compressed library. A served page names its URL.
async function loadPlotly() {
  const { textContent, dataset } = document.getElementById("plotly");
  const script = document.createElement("script");
  if (dataset.url) {
    await new Promise((onload) => document.head.append(Object.assign(script, { src: dataset.url, onload })));
  } else {
    const stream = new Blob([decodeBase64(textContent)]).stream().pipeThrough(new DecompressionStream("gzip"));
    document.head.append(Object.assign(script, { textContent: await new Response(stream).text() }));
  }
}
const plotlyLoaded = loadPlotly();

function drawPlot(plot) {
  const isDark = darkMode.matches && !isPrinting;
  const source = plot.parentElement.querySelector("script").textContent;
  const { data, layout } = JSON.parse(isDark ? source.replaceAll(LIGHT_INK, "#e6e9ee") : source);
  const font = { family: getComputedStyle(plot).fontFamily, size: 12, color: isDark ? "#9aa5b4" : "#5b6675" };
  Object.assign(layout, isPrinting ? PRINT_SIZE : { width: plot.clientWidth, height: plot.clientHeight }, {
    font,
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    hoverlabel: { ...layout.hoverlabel, bgcolor: isDark ? "#1b212a" : "#fff", font },
    // On a touch screen a drag must scroll the page, so only the buttons zoom.
    dragmode: isTouchScreen ? false : "zoom",
  });
  // Plotly would stack a narrow plot's legend in one column, over half of its height.
  if (layout.width < 400 && data.every(({ name }) => name.length <= MAX_HALF_WIDTH_LABEL_LENGTH)) {
    Object.assign(layout.legend, { entrywidth: 0.5, entrywidthmode: "fraction", font: { size: 10 } });
  }
  // Plotly counts a tap and its emulated click as a double click, which resets the zoom.
  Plotly.newPlot(plot, data, layout, { displayModeBar: false, showTips: false, doubleClick: !isTouchScreen && "reset+autosize" });
  if (layout.hovermode === "x unified" && layout.xaxis.type !== "category") plot.on("plotly_beforehover", (event) => hoverNearestValue(plot, event));
  resizeObserver.observe(plot);
}

const isVisible = (element) => element.offsetParent !== null;
const resizeObserver = new ResizeObserver((entries) => {
  for (const { target: plot } of entries) {
    if (isPrinting || !isVisible(plot) || plot.layout.width === plot.clientWidth) continue;
    Plotly.relayout(plot, { width: plot.clientWidth, height: plot.clientHeight });
  }
});

function toAxisNumber(plot, value) {
  return plot.layout.xaxis.type === "date" ? Date.parse(value.length > 10 ? `${value.replace(" ", "T")}Z` : value) : value;
}

const isHoverable = (trace) => trace.hoverinfo !== "skip" && trace.visible !== "legendonly";

// Plotly would list each trace's nearest point under one date, although their dates differ.
function hoverNearestValue(plot, { clientX }) {
  const { left, width } = plot.querySelector(".nsewdrag").getBoundingClientRect();
  const [start, end] = plot.layout.xaxis.range.map((value) => toAxisNumber(plot, value));
  const getDistance = (value) => Math.abs(toAxisNumber(plot, value) - start - ((clientX - left) / width) * (end - start));
  const values = plot.data.filter(isHoverable).flatMap((trace) => trace.x);
  if (values.length) hoverValue(plot, "x", values.reduce((a, b) => (getDistance(b) < getDistance(a) ? b : a)));
  return false;
}

function hoverValue(plot, axis, value) {
  const points = plot.data
    .map((trace, curveNumber) => ({ curveNumber, pointNumber: trace[axis].indexOf(value) }))
    .filter(({ curveNumber, pointNumber }) => pointNumber >= 0 && isHoverable(plot.data[curveNumber]));
  Plotly.Fx.hover(plot, points);
  focusedValues.set(plot, value);
}

// A plot is drawn when it nears the viewport, since a report holds dozens.
const viewportObserver = new IntersectionObserver(
  async (entries) => {
    await plotlyLoaded;
    for (const { target: plot, isIntersecting } of entries) if (isIntersecting && !plot.data) drawPlot(plot);
  },
  { rootMargin: "300px" },
);

// Scale the x range around the selected value, and fit the y range to the values that remain visible.
function zoomPlot(plot, factor) {
  const axis = plot.layout.xaxis;
  const toNumber = (value) => toAxisNumber(plot, value);
  const [start, end] = axis.range.map(toNumber);
  const positions = plot.data.flatMap((trace) => trace.x.map(toNumber));
  const span = positions.reduce((a, b) => Math.max(a, b)) - positions.reduce((a, b) => Math.min(a, b));
  if (factor > 1 && !((end - start) * factor < span)) return drawPlot(plot);
  const selected = focusedValues.has(plot) ? toNumber(focusedValues.get(plot)) : NaN;
  const centre = selected >= start && selected <= end && !plot.data[0].orientation ? selected : (start + end) / 2;
  const range = [start, end].map((edge) => centre + (edge - centre) * factor);
  const update = { "xaxis.range": axis.type === "date" ? range.map((time) => new Date(time).toISOString().slice(0, 19)) : range };
  const values = plot.data
    .flatMap((trace) => trace.y)
    .filter((value, index) => typeof value === "number" && positions[index] >= range[0] && positions[index] <= range[1]);
  if (new Set(values).size > 1 && plot.data[0].type !== "bar") {
    const [low, high] = [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
    update["yaxis.range"] = [low - (high - low) / 20, high + (high - low) / 20];
  }
  return Plotly.relayout(plot, update);
}

function stepThroughPlot(plot, key) {
  const axis = plot.data[0].orientation === "h" ? "y" : "x";
  const values = [...new Set(plot.data.flatMap((trace) => trace[axis]))];
  if (plot.layout[`${axis}axis`].type !== "category") values.sort((a, b) => (a > b) - (a < b));
  const current = values.indexOf(focusedValues.get(plot));
  const index = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: Infinity }[key];
  hoverValue(plot, axis, values[Math.max(0, Math.min(index, values.length - 1))]);
}

document.addEventListener("keydown", (event) => {
  if (event.target.data && ["ArrowLeft", "ArrowRight", "Home", "End"].includes(event.key)) {
    event.preventDefault();
    stepThroughPlot(event.target, event.key);
  }
});
document.addEventListener("focusout", ({ target }) => target.data && Plotly.Fx.unhover(target));

const redrawPlots = () => queryAll(".plot").forEach((plot) => plot.data && isVisible(plot) && drawPlot(plot));
addEventListener("beforeprint", () => {
  isPrinting = true;
  for (const plot of queryAll(".plot").filter(isVisible)) drawPlot(plot);
});
addEventListener("afterprint", () => {
  isPrinting = false;
  redrawPlots();
});
darkMode.addEventListener("change", () => isPrinting || redrawPlots());

