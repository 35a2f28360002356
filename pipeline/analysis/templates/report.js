// With nothing to zoom or drag, a swipe over a chart scrolls the page.
const axis = { fixedrange: true, gridcolor: "#eef0f3", zeroline: false, automargin: true, title: { standoff: 8 } };
const template = {
  layout: {
    font: { family: "system-ui, sans-serif", size: 12, color: "#475467" },
    margin: { l: 10, r: 10, t: 10, b: 10 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    colorway: ["#2563c9", "#0f9488", "#9b51e0", "#475467", "#56a8e0", "#98a2b3"], // orange is the best trial's
    dragmode: false,
    hovermode: "closest",
    xaxis: axis,
    yaxis: axis,
  },
};

// One chart at a time, from the top, so that a large search can be read while the rest is drawn.
function drawCharts() {
  const chart = document.querySelector(".chart:empty:not([hidden] *)");
  if (!chart) return;
  const { data, layout } = JSON.parse(chart.nextElementSibling.textContent);
  Plotly.newPlot(chart, data, { ...layout, template }, { displayModeBar: false, responsive: true });
  setTimeout(drawCharts);
}

const tabs = document.querySelectorAll(".tabs input");
function showChosenRung() {
  document.querySelectorAll(".panel").forEach((panel, index) => (panel.hidden = !tabs[index].checked));
  setTimeout(drawCharts);
}
tabs.forEach((tab) => tab.addEventListener("change", showChosenRung));
addEventListener("pageshow", showChosenRung); // a reload may restore an earlier choice
