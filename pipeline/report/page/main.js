showHeader();
showRanking(showCurves());
find("#ranking").hidden = report.trials.length === 1;
showSeeds();
showHeatMap();
showEffects();
showResources();
showSettings();
showSamples();
