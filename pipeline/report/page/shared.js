// A page's files form one module. Users' text enters the page only as text nodes.

const report = JSON.parse(document.getElementById("data").textContent);
const find = (selector) => document.querySelector(selector);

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

find("#theme").onclick = () => {
  const { style } = document.documentElement;
  const isDark = style.colorScheme
    ? style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
};
