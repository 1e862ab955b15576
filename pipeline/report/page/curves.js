const tickText = (value) =>
  Math.abs(value) >= 1e4
    ? Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format(value)
    : textOf(value);

function curveAxis(title, logarithmic) {
  return {
    type: logarithmic ? "logarithmic" : "linear",
    bounds: logarithmic ? "data" : "ticks",
    title: { display: true, text: title },
    ticks: { callback: tickText, maxTicksLimit: 9, maxRotation: 0, includeBounds: false },
  };
}

function curveOf(trial) {
  const rows = trial.curves?.[find("#y").value] ?? [];
  const column = find("#x").selectedIndex;
  const [logX, logY] = [find("#log-x").checked, find("#log-y").checked];
  const isDrawable = ({ x, y }) => (x > 0 || !logX) && (y > 0 || !logY);
  return {
    trial,
    data: rows.map((row) => ({ x: row[column], y: row[3] })).filter(isDrawable),
    borderColor: trial.colour,
    backgroundColor: trial.colour,
    borderWidth: 1.5,
    pointRadius: rows.length < 12 ? 2.5 : 0,
  };
}

function tellHovered(items) {
  const { dataset, parsed } = items[0];
  find("#hovered").textContent = `${dataset.trial.trial}  ${describe(dataset.trial)}`;
  return `${dataset.trial.trial}, ${find("#x").value} ${textOf(parsed.x)}`;
}

// A trial's id says nothing, so its swept values stand for it. A run has a name of its own.
function showLegend(trials) {
  const MOST_KEYS = 4;
  function nameOf(trial) {
    if (trial.number > 0) return describe(trial) || trial.trial;
    return report.keys.length > MOST_KEYS ? trial.trial : `${trial.trial}: ${describe(trial)}`;
  }
  const coloured = trials.filter((trial) => PALETTE.includes(trial.colour));
  find("#legend").replaceChildren(
    ...(report.trials.length > 1 ? coloured : []).map((trial) =>
      element("span", { title: trial.trial }, swatchOf(trial), nameOf(trial)),
    ),
  );
}

function showCurves() {
  const metrics = [
    ...new Set(report.trials.flatMap((trial) => Object.keys(trial.curves ?? {}))),
  ].sort();
  find("#curves").hidden = metrics.length === 0;
  fillSelect(find("#y"), metrics, "train.loss");
  if (report.trials.some((trial) => !trial.curves))
    find("#hovered").textContent = "Only the best runs have curves.";
  const tooltip = {
    callbacks: { title: tellHovered, label: ({ parsed }) => textOf(parsed.y) },
    filter: (_, index) => index === 0,
  };
  const chart = new Chart(find("#curves canvas"), {
    type: "line",
    options: {
      parsing: false,
      interaction: { mode: "nearest", axis: "xy", intersect: false },
      plugins: { tooltip },
    },
  });
  let shown = report.trials;

  function draw() {
    chart.data.datasets = shown.map(curveOf).filter((curve) => curve.data.length > 0);
    chart.options.scales = {
      x: curveAxis(find("#x").value, find("#log-x").checked),
      y: curveAxis(labelOf(find("#y").value), find("#log-y").checked),
    };
    chart.update();
    showLegend(chart.data.datasets.map((curve) => curve.trial));
  }
  find("#curves .controls").onchange = draw;
  draw();

  return {
    showOnly(trials) {
      shown = trials;
      draw();
    },
    highlight(trial) {
      for (const curve of chart.data.datasets) curve.borderWidth = curve.trial === trial ? 4 : 1.5;
      chart.update();
    },
  };
}
