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

// For a reader, as in "validation bits per byte".
function labelOf(metric) {
  const withUnits = {
    "train.tokens_per_s": "tokens/s",
    "train.peak_gib": "peak memory, GiB",
    "train.tokens": "tokens seen",
  };
  return withUnits[metric] ?? metric.replace(/[._]/g, " ");
}

const swatchOf = (trial) =>
  element("span", { className: "swatch", style: `background: ${trial.colour}` });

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
