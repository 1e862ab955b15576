const [BLUE, RED, ORANGE, GREY] = ["#2f7ed8", "#d6456b", "#e8830c", "#88929f"];
const WORST_FIRST = ["failed", "warning", "passed"];

const isGated = (model, metric) => model.checks.some((check) => check.metric === metric);
const scoresOf = (model) => Object.keys(model.higherIsBetter);

// `classOf` gets a cell's text and column.
function styledTable(header, rows, classOf) {
  const table = plainTable(header, rows);
  for (const one of table.querySelectorAll("td")) {
    one.className ||= classOf(one.textContent, header[one.cellIndex]);
  }
  return table;
}

function showChecks() {
  const rows = report.models.flatMap((model) =>
    model.checks.map((check) => [
      check.warning ? "warning" : check.passed ? "passed" : "failed",
      model.model,
      `${check.metric} ${check.rule}`.trim(),
      check.message,
    ]),
  );
  rows.sort((a, b) => WORST_FIRST.indexOf(a[0]) - WORST_FIRST.indexOf(b[0]));
  const classOf = (text, column) => ({ result: text, why: "prose" })[column] ?? "";
  find("#checks .scroll").append(styledTable(["result", "model", "check", "why"], rows, classOf));
}

function limitLine({ rule, limit }, baselines, higherIsBetter) {
  const allowedFrom = (best) => best && best + Math.abs(best) * (higherIsBetter ? -limit : limit);
  return {
    label: rule,
    data: baselines.map(rule === "max_regression" ? allowedFrom : () => limit),
    borderColor: RED,
    borderWidth: 1,
    borderDash: [2, 3],
    pointRadius: 0,
    stepped: true,
  };
}

function trendOf(model, metric) {
  const { nights } = model;
  function markOf(night) {
    if (night.failed.some((check) => check.metric === metric)) return ["crossRot", RED];
    if (night.warned.includes(metric)) return ["triangle", ORANGE];
    return [night.accepted ? "rectRot" : "circle", BLUE];
  }
  const shapes = nights.map((night) => markOf(night)[0]);
  const colours = nights.map((night) => markOf(night)[1]);
  const values = {
    label: metric,
    data: nights.map((night) => night.metrics[metric] ?? null),
    borderColor: BLUE,
    borderWidth: 1.5,
    pointStyle: shapes,
    pointRadius: shapes.map((shape) => (shape === "circle" ? 2.5 : 6)),
    pointBorderWidth: 2,
    pointBorderColor: colours,
    pointBackgroundColor: colours,
  };
  const baseline = {
    label: "baseline",
    data: nights.map((night) => night.baseline[metric] ?? null),
    borderColor: GREY,
    borderWidth: 1.5,
    borderDash: [5, 4],
    pointRadius: 0,
    stepped: true,
  };
  const scores = values.data.filter((value) => value !== null);
  // Chart.js would give a flat line an axis of its own invention.
  const around = {
    suggestedMin: 0.99 * Math.min(...scores),
    suggestedMax: 1.01 * Math.max(...scores),
  };
  const limits = model.checks
    .filter((check) => check.metric === metric)
    .map((check) => limitLine(check, baseline.data, model.higherIsBetter[metric]));
  return {
    type: "line",
    data: { labels: nights.map((night) => night.night), datasets: [values, baseline, ...limits] },
    options: {
      interaction: { mode: "index", intersect: false },
      scales: { x: { offset: true, ticks: { maxRotation: 0 } }, y: { grace: "10%", ...around } },
    },
  };
}

function showTrends() {
  const grid = find("#trends .grid");
  for (const canvas of grid.querySelectorAll("canvas")) Chart.getChart(canvas).destroy();
  grid.replaceChildren();
  const charts = report.models.flatMap((model) =>
    scoresOf(model).map((metric) => ({ model, metric, gated: isGated(model, metric) })),
  );
  const showsAll = find("#all-scores").checked || !charts.some((chart) => chart.gated);
  const titled = charts.filter((chart) => chart.gated || showsAll);
  for (const { model, metric } of titled.sort((a, b) => b.gated - a.gated)) {
    const direction = model.higherIsBetter[metric] ? "higher" : "lower";
    addChart(grid, `${model.model}: ${metric} (${direction} is better)`, trendOf(model, metric));
  }
  // Each was sized before the next one took its share of the row.
  for (const canvas of grid.querySelectorAll("canvas")) Chart.getChart(canvas).resize();
}

function flipsAsDetails(model, flips) {
  const answers =
    "now" in flips.items[0]
      ? { before: "output before", now: "output now" }
      : { wrong: "wrong answer" };
  const texts = { prompt: "prompt", right: "right answer", ...answers };
  const rows = [...flips.items]
    .sort((a, b) => b.lost - a.lost)
    .map((flip) => [
      flip.item,
      flip.lost ? "lost" : "gained",
      ...Object.keys(texts).map((key) => flip[key]),
    ]);
  const classOf = (text, column) =>
    column === "change" ? { lost: "failed", gained: "passed" }[text] : "prose";
  const header = ["item", "change", ...Object.values(texts)];
  const cut = rows.length < flips.lost + flips.gained ? `; ${rows.length} are listed` : "";
  const counts = `${flips.lost} lost and ${flips.gained} gained since ${flips.since}${cut}`;
  return element(
    "details",
    { open: isGated(model, flips.metric) },
    element("summary", {}, `${model.model}: ${flips.metric}, ${counts}`),
    element("div", { className: "scroll wrapped" }, styledTable(header, rows, classOf)),
  );
}

function showFlips() {
  const lists = report.models.flatMap((model) =>
    model.flips.filter((flips) => flips.items?.length).map((flips) => flipsAsDetails(model, flips)),
  );
  find("#flips").append(...lists);
  find("#flips").hidden = lists.length === 0;
}

function showNights() {
  function verdictOf(night) {
    if (night.failed.length > 0) return "failed";
    if (night.warned.length > 0) return "warning";
    return night.accepted ? "accepted" : "passed";
  }
  const rows = report.models
    .flatMap((model) => model.nights.map((night) => ({ ...night, model: model.model })))
    .sort((a, b) => b.order - a.order)
    .map((night) => [
      night.night,
      night.model,
      night.step,
      verdictOf(night),
      night.failed.map((check) => check.title).join(", "),
    ]);
  const header = ["night", "model", "step", "result", "failed checks"];
  const classOf = (text, column) => (column === "result" ? text : "");
  find("#nights .scroll").append(styledTable(header, rows, classOf));
}

document.title = `${report.title} - Trainyard`;
find("h1").textContent = report.title;
find("#headline").textContent = report.headline;
const checks = report.models.flatMap((model) => model.checks);
if (checks.some((check) => check.warning)) find("#headline").className = "warning";
if (checks.some((check) => !check.passed)) find("#headline").className = "failed";
find("#all-scores").onchange = showTrends;
showChecks();
showTrends();
showFlips();
showNights();
