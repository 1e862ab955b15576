function showHeader() {
  const counts = new Map();
  for (const { status } of report.trials) counts.set(status, (counts.get(status) ?? 0) + 1);
  const [first] = report.trials;
  const statuses = [...counts].map(([status, count]) => `${count} ${status}`).join(", ");
  const best = ranked.length > 0 ? ` The best is ${first.trial}: ${describe(first)}` : "";
  document.title = `${report.title} - Trainyard`;
  find("h1").textContent = report.title;
  find("#headline").textContent =
    report.trials.length === 1
      ? `${first.status} at step ${textOf(first.step)}. ${first.reason}`
      : `${statuses}.${best}`;
  find("#warnings").append(...report.warnings.map((warning) => element("p", {}, warning)));

  for (const name of new Set([
    report.metric,
    "validation.loss",
    "train.tokens",
    "train.tokens_per_s",
    "train.peak_gib",
  ])) {
    const value = textOf(first.metrics[name]);
    if (value === "" || (report.trials.length > 1 && ranked.length === 0)) continue;
    find("#figures").append(
      element(
        "div",
        { className: "figure" },
        element("strong", {}, value),
        element("span", { className: "note" }, labelOf(name)),
      ),
    );
  }
}

function showResources() {
  const MOST_BARS = 40;
  const measured = report.trials
    .filter((trial) => trial.metrics["train.tokens_per_s"])
    .slice(0, MOST_BARS);
  find("#resources").hidden = measured.length < 2;
  if (measured.length < 2) return;
  for (const [metric, title] of [
    ["train.tokens_per_s", "Throughput in tokens/s"],
    ["train.peak_gib", "Peak memory in GiB"],
  ]) {
    addChart(find("#resources .grid"), `${title}, from the best run on`, {
      type: "bar",
      data: {
        labels: measured.map((trial) => trial.trial),
        datasets: [
          {
            data: measured.map((trial) => trial.metrics[metric]),
            backgroundColor: measured.map((trial) => trial.colour),
            maxBarThickness: 40,
          },
        ],
      },
      options: {
        scales: { x: { display: false }, y: { ticks: { callback: tickText } } },
        plugins: {
          tooltip: { callbacks: { footer: ([bar]) => describe(measured[bar.dataIndex]) } },
        },
      },
    });
  }
}

function showSettings() {
  const section = find("#settings");
  const started = report.trials.filter((trial) => trial.differing && trial.status !== "pending");
  section.hidden = !report.settings && started.length === 0;
  section.querySelector("h2").textContent = report.settings ? "Settings" : "Settings that differ";
  const exactly = (value) => (typeof value === "number" ? String(value) : value);
  const table = report.settings
    ? plainTable(
        ["key", "value"],
        Object.entries(report.settings).map((pair) => pair.map(exactly)),
      )
    : plainTable(
        ["trial", ...report.differing],
        started.map((trial) => [
          trial.trial,
          ...report.differing.map((key) => exactly(trial.differing[key])),
        ]),
      );
  section.querySelector(".scroll").append(table);
}

function showSamples() {
  const MOST_SAMPLES = 12;
  const sampled = report.trials.filter((trial) => trial.sample).slice(0, MOST_SAMPLES);
  find("#samples").hidden = sampled.length === 0;
  for (const trial of sampled) {
    const text = element("pre", {}, element("strong", {}, trial.sample.prompt), trial.sample.text);
    find("#samples .grid").append(
      element("div", {}, element("h3", { title: describe(trial) }, trial.trial), text),
    );
  }
}
