// The finished runs for each value of a key, in the order of the values.
function runsByValue(key, trials = ranked) {
  const groups = new Map();
  for (const trial of trials.toSorted((a, b) => compare(a.settings[key], b.settings[key]))) {
    const label = textOf(trial.settings[key]);
    if (!groups.has(label)) groups.set(label, []);
    groups.get(label).push(trial);
  }
  return groups;
}

const varyingKeys = report.keys.filter((key) => runsByValue(key).size > 1);

// A key with many values, as in a random sample, is cut into ranges of equally many runs.
function bandsOf(key, runs = ranked, most = 10) {
  const values = [...runsByValue(key, runs)];
  const size = Math.ceil(values.length / most);
  return Array.from({ length: Math.ceil(values.length / size) }, (_, index) => {
    const part = values.slice(index * size, (index + 1) * size);
    const label = part.length === 1 ? part[0][0] : `${part[0][0]} to ${part.at(-1)[0]}`;
    return { label, trials: new Set(part.flatMap(([, trials]) => trials)) };
  });
}

function drawHeatMap() {
  const [rows, columns] = [bandsOf(find("#rows").value), bandsOf(find("#columns").value)];
  const means = rows.map((row) =>
    columns.map((column) =>
      meanOf([...row.trials].filter((trial) => column.trials.has(trial)).map(scoreOf)),
    ),
  );
  // By rank, so that one bad cell does not wash out the rest.
  const worstFirst = [...new Set(means.flat().filter(Number.isFinite))].sort((a, b) =>
    report.higherIsBetter ? a - b : b - a,
  );
  function heatCell(mean) {
    if (!Number.isFinite(mean)) return element("td", {});
    const strength = (100 * (worstFirst.indexOf(mean) + 1)) / worstFirst.length;
    return element(
      "td",
      { style: `background: color-mix(in srgb, var(--heat) ${strength}%, var(--card))` },
      textOf(mean),
    );
  }
  find("#heat .scroll").replaceChildren(
    element(
      "table",
      {},
      element(
        "thead",
        {},
        element(
          "tr",
          {},
          element("th", {}),
          ...columns.map(({ label }) => element("th", {}, label)),
        ),
      ),
      element(
        "tbody",
        {},
        ...rows.map(({ label }, at) =>
          element("tr", {}, element("th", {}, label), ...means[at].map(heatCell)),
        ),
      ),
    ),
  );
}

function showHeatMap() {
  const keys = varyingKeys.filter((key) => key !== "run.seed");
  find("#heat").hidden = keys.length < 2;
  if (keys.length < 2) return;
  fillSelect(find("#rows"), keys, keys[0]);
  fillSelect(find("#columns"), keys, keys[1]);
  find("#heat .note").textContent =
    `The mean ${report.metric} of the finished runs. A stronger colour is better.`;
  find("#heat .controls").onchange = drawHeatMap;
  drawHeatMap();
}

function showEffects() {
  find("#effects").hidden = varyingKeys.length === 0;
  for (const key of varyingKeys) {
    const bands = bandsOf(key);
    const dots = bands.flatMap(({ label, trials }) =>
      [...trials].map((trial) => ({ x: label, y: scoreOf(trial), name: trial.trial })),
    );
    const means = bands.map(({ label, trials }) => ({
      x: label,
      y: meanOf([...trials].map(scoreOf)),
      name: "mean",
    }));
    addChart(find("#effects .grid"), key, {
      type: "line",
      data: {
        labels: bands.map(({ label }) => label),
        datasets: [
          {
            data: means,
            borderColor: PALETTE[1],
            backgroundColor: PALETTE[1],
            borderWidth: 2,
            pointRadius: 2,
          },
          { data: dots, showLine: false, backgroundColor: `${PALETTE[0]}a0`, pointRadius: 4 },
        ],
      },
      options: {
        scales: {
          x: { offset: true },
          y: { title: { display: true, text: labelOf(report.metric) } },
        },
        plugins: {
          tooltip: { callbacks: { label: ({ raw }) => `${raw.name}: ${textOf(raw.y)}` } },
        },
      },
    });
  }
}
