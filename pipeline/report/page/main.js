find("#theme").onclick = () => {
  const { style } = document.documentElement;
  const isDark = style.colorScheme
    ? style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
};

showHeader();
showRanking(showCurves());
find("#ranking").hidden = report.trials.length === 1;
showSeeds();
showHeatMap();
showEffects();
showResources();
showSettings();
showSamples();
