// The files of this folder form one module. Users' text enters the page only as text nodes.

const report = JSON.parse(document.getElementById("data").textContent);
const find = (selector) => document.querySelector(selector);
const ranked = report.trials.filter((trial) => trial.rank !== null);
const scoreOf = (trial) => trial.metrics[report.metric];
const meanOf = (numbers) => numbers.reduce((sum, number) => sum + number, 0) / numbers.length;

// The best ten get a colour, and the rest a faint grey.
const PALETTE = [
  "#2f7ed8",
  "#e8830c",
  "#1aa179",
  "#d6456b",
  "#8f63d2",
  "#b39b00",
  "#22b0cf",
  "#a5673f",
  "#e077c5",
  "#6f9a2e",
];
for (const [index, trial] of report.trials.entries()) trial.colour = PALETTE[index] ?? "#88929f66";

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function textOf(value) {
  if (value === null || value === undefined) return "";
  if (typeof value === "string") return value;
  if (typeof value !== "number") return JSON.stringify(value);
  const size = Math.abs(value);
  if (size >= 1e4 && size < 1e15) return Math.round(value).toLocaleString("en");
  const rounded = Number(value.toPrecision(5));
  return size > 0 && size < 1e-4 ? rounded.toExponential() : String(rounded);
}

function describe(trial) {
  return report.keys.map((key) => `${key}=${textOf(trial.settings[key])}`).join("  ");
}

// Missing values come last, whichever the direction.
function compare(a, b, direction = 1) {
  const [aMissing, bMissing] = [textOf(a) === "", textOf(b) === ""];
  if (aMissing || bMissing) return aMissing - bMissing;
  if (typeof a === "number" && typeof b === "number") return direction * (a - b);
  return direction * textOf(a).localeCompare(textOf(b), "en", { numeric: true });
}

function cell(value) {
  return element("td", { className: typeof value === "number" ? "number" : "" }, textOf(value));
}

function plainTable(header, rows) {
  const heads = header.map((name, at) =>
    element("th", { className: typeof rows[0]?.[at] === "number" ? "number" : "" }, name),
  );
  return element(
    "table",
    {},
    element("thead", {}, element("tr", {}, ...heads)),
    element("tbody", {}, ...rows.map((row) => element("tr", {}, ...row.map(cell)))),
  );
}

function fillSelect(select, names, chosen) {
  select.append(...names.map((name) => element("option", { value: name }, name)));
  select.value = chosen;
}

function addChart(parent, title, config) {
  const canvas = element("canvas", { role: "img", ariaLabel: title });
  parent.append(
    element("div", {}, element("h3", {}, title), element("div", { className: "chart" }, canvas)),
  );
  return new Chart(canvas, config);
}

// Chart.js draws on a canvas, which the style sheet does not reach. These greys suit both themes.
Object.assign(Chart.defaults, {
  animation: false,
  maintainAspectRatio: false,
  color: "#7d8896",
  borderColor: "#7d889630",
});
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
Chart.defaults.plugins.legend.display = false;
