"use strict";
// The page is whole without this script: it only adds the charts.
const figures = JSON.parse(document.getElementById("figures").textContent);
const charts = Object.keys(figures).map((id) => document.getElementById(id));
const PAPER_WIDTH = 680;

for (const chart of charts) chart.closest("figure").hidden = false;
for (const table of document.querySelectorAll("[data-folds-beside-chart]")) table.open = false;

function draw(widthOf) {
  for (const chart of charts) {
    const { data, layout } = structuredClone(figures[chart.id]);
    Plotly.newPlot(chart, data, { ...layout, width: widthOf(chart) }, { displayModeBar: false, typesetMath: false });
  }
}

let drawnWidth;
function drawForScreen() {
  drawnWidth = document.documentElement.clientWidth;
  draw((chart) => chart.clientWidth);
}

drawForScreen();
addEventListener("resize", () => drawnWidth === document.documentElement.clientWidth || drawForScreen());
// The page still has the screen's layout when this event comes.
addEventListener("beforeprint", () => draw(() => PAPER_WIDTH));
addEventListener("afterprint", drawForScreen);
