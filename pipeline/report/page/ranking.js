// The score comes before the settings, so that a narrow screen shows it.
function rankingColumns() {
  const field = (name) => ({ name, value: (trial) => trial[name] });
  const setting = (name) => ({ name, value: (trial) => trial.settings[name] });
  const metric = (name) => ({
    name: name.startsWith("train.tokens") ? labelOf(name) : name,
    value: (trial) => trial.metrics[name],
  });
  const others = ["validation.loss", "train.tokens", "train.tokens_per_s"].filter(
    (name) => name !== report.metric,
  );
  return [
    field("rank"),
    field("trial"),
    metric(report.metric),
    field("status"),
    ...report.keys.map(setting),
    ...others.map(metric),
    ...(report.trials.some((trial) => trial.reason) ? [field("reason")] : []),
  ];
}

// "key=value" needs that very value in a key that ends so. Any other word may stand anywhere.
function matchesWord(trial, word) {
  const [ending, wanted] = word.split(/=(.*)/);
  const keys = report.keys.filter((key) => wanted !== undefined && key.endsWith(ending));
  if (keys.length === 0) {
    return `${trial.trial} ${trial.status} ${trial.reason} ${describe(trial)}`
      .toLowerCase()
      .includes(word.toLowerCase());
  }
  return keys.some(
    (key) =>
      textOf(trial.settings[key]) === wanted || trial.settings[key] === Number.parseFloat(wanted),
  );
}

function rankingRow(trial, columns, curves) {
  const row = element(
    "tr",
    { onmouseenter: () => curves.highlight(trial), onmouseleave: () => curves.highlight(null) },
    ...columns.map((column) => cell(column.value(trial))),
  );
  row.cells[1].prepend(swatchOf(trial));
  row.cells[3].className = trial.status;
  return row;
}

function showRanking(curves) {
  const MOST_ROWS = 1000;
  const columns = rankingColumns();
  const body = element("tbody", {});
  const order = [...report.trials];

  function update() {
    const words = find("#filter").value.split(/\s+/).filter(Boolean);
    const shown = order.filter((trial) => words.every((word) => matchesWord(trial, word)));
    body.replaceChildren(
      ...shown.slice(0, MOST_ROWS).map((trial) => rankingRow(trial, columns, curves)),
    );
    find("#shown").textContent =
      `${shown.length} of ${order.length}${shown.length > MOST_ROWS ? `; the first ${MOST_ROWS} are listed` : ""}`;
    return shown;
  }

  const heads = columns.map((column) => {
    function sort() {
      const direction = head.ariaSort === "ascending" ? -1 : 1;
      for (const other of heads) other.ariaSort = null;
      head.ariaSort = direction > 0 ? "ascending" : "descending";
      order.sort((a, b) => compare(column.value(a), column.value(b), direction));
      update();
    }
    const className = typeof column.value(order[0]) === "number" ? "number" : "";
    const head = element(
      "th",
      { className },
      element("button", { type: "button", onclick: sort }, column.name.replace(".", ".\n")),
    );
    return head;
  });
  find("#ranking .scroll").append(
    element("table", {}, element("thead", {}, element("tr", {}, ...heads)), body),
  );
  find("#filter").oninput = () => curves.showOnly(update());
  update();
}

function showSeeds() {
  const keys = report.keys.filter((key) => key !== "run.seed");
  const rows = report.groups.map((group) => [
    ...keys.map((key) => group.settings[key]),
    group.seeds,
    group.mean,
    group.deviation,
  ]);
  find("#seeds").hidden = report.groups.every((group) => group.seeds === 1);
  if (!find("#seeds").hidden)
    find("#seeds .scroll").append(plainTable([...keys, "seeds", "mean", "deviation"], rows));
}
