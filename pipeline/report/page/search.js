function bestSoFarChart() {
  const better = report.higherIsBetter ? Math.max : Math.min;
  const dots = ranked
    .filter((trial) => trial.number > 0)
    .map((trial) => ({ x: trial.number, y: scoreOf(trial), trial }))
    .sort((a, b) => a.x - b.x);
  const best = [];
  for (const { x, y } of dots) best.push({ x, y: better(y, best.at(-1)?.y ?? y) });
  return {
    type: "scatter",
    data: {
      datasets: [
        { data: best, showLine: true, stepped: true, pointRadius: 0, borderColor: PALETTE[1] },
        { data: dots, backgroundColor: `${PALETTE[0]}a0`, pointRadius: 4 },
      ],
    },
    options: {
      scales: {
        x: { title: { display: true, text: "trial" }, ticks: { precision: 0 } },
        y: { title: { display: true, text: labelOf(report.metric) } },
      },
      plugins: {
        tooltip: {
          filter: ({ raw }) => raw.trial,
          callbacks: { label: ({ raw }) => `${textOf(raw.y)}: ${describe(raw.trial)}` },
        },
      },
    },
  };
}

// Kruskal and Wallis's effect size, less what chance alone would explain. It goes by ranks, so that
// one very bad run does not decide it. `trials` are in the order of the ranking.
function importanceOf(key, trials) {
  const places = new Map(trials.map((trial, place) => [trial, place - (trials.length - 1) / 2]));
  const squares = (numbers) => numbers.length * meanOf(numbers.map((number) => number ** 2));
  const isNumeric = trials.every((trial) => typeof trial.settings[key] === "number");
  const bands = bandsOf(
    key,
    trials,
    isNumeric ? Math.ceil(Math.sqrt(trials.length)) : trials.length,
  );
  const residuals = bands.flatMap((band) => {
    const own = [...band.trials].map((trial) => places.get(trial));
    return own.map((place) => place - meanOf(own));
  });
  const unexplained = squares(residuals) / Math.max(1, trials.length - bands.length);
  return Math.max(0, 1 - unexplained / (squares([...places.values()]) / (trials.length - 1)));
}

function importanceChart(keys, trials) {
  const shares = keys.map((key) => ({ y: key, x: importanceOf(key, trials) }));
  shares.sort((a, b) => b.x - a.x);
  return {
    type: "bar",
    data: { datasets: [{ data: shares, backgroundColor: PALETTE[0], maxBarThickness: 28 }] },
    options: {
      indexAxis: "y",
      scales: { x: { min: 0, max: 1, ticks: { format: { style: "percent" } } } },
    },
  };
}

function showSearch() {
  const LEAST_TRIALS = 6;
  const grid = find("#search .grid");
  const judged = report.trials.filter(
    (trial) => trial.number > 0 && ["finished", "pruned", "diverged"].includes(trial.status),
  );
  const keys = report.keys.filter((key) => runsByValue(key, judged).size > 1);
  const hasImportance = judged.length >= LEAST_TRIALS && keys.length > 1;
  find("#search").hidden = judged.length < 2;
  find("#search .note").hidden = !hasImportance;
  if (judged.length < 2) return;
  const first = addChart(grid, "The best score so far", bestSoFarChart());
  if (hasImportance) addChart(grid, "Which settings mattered", importanceChart(keys, judged));
  first.resize(); // it was sized before the second took its share of the row
}
