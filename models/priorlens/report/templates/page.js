"use strict";

// A cell sorts by its first number. Cells with none come last, by their text.
function numberIn(text) {
  const found = text.replaceAll("−", "-").replaceAll(",", "").match(/^[<>+\s]*(-?\d*\.?\d+(e[-+]?\d+)?)/);
  return found ? Number(found[1]) : NaN;
}

function sortBy(table, head) {
  const way = head.ariaSort === "ascending" ? -1 : 1, column = head.cellIndex;
  const collator = new Intl.Collator("en", {numeric: true});
  const rows = [...table.tBodies[0].rows].map(row => {
    const text = row.cells[column].textContent;
    return {row, text, value: column ? numberIn(text) : NaN};
  });
  rows.sort((a, b) => isNaN(a.value) - isNaN(b.value) || way * (a.value - b.value || collator.compare(a.text, b.text)));
  for (const other of head.parentNode.cells) other.ariaSort = null;
  head.ariaSort = way > 0 ? "ascending" : "descending";
  table.tBodies[0].append(...rows.map(each => each.row));
}

for (const table of document.querySelectorAll(".long > table")) {
  for (const head of table.tHead.lastElementChild.cells) {
    const button = Object.assign(document.createElement("button"), {textContent: head.textContent, title: "Sort"});
    button.addEventListener("click", () => sortBy(table, head));
    head.replaceChildren(button);
  }
  const filter = Object.assign(document.createElement("input"), {type: "search", placeholder: "Filter rows"});
  filter.ariaLabel = filter.placeholder;
  filter.addEventListener("input", () => {
    const wanted = filter.value.toLowerCase();
    for (const row of table.tBodies[0].rows) row.hidden = !row.textContent.toLowerCase().includes(wanted);
  });
  table.before(filter);
}

const scene = document.getElementById("scene");
if (scene) {
  const {data, layout} = JSON.parse(scene.textContent);
  Plotly.newPlot("explorer", data, layout, {displayModeBar: false, responsive: true});
  // Plotly follows the window's width, but not the paper's.
  addEventListener("beforeprint", () => Plotly.relayout("explorer", {width: 640}));
  addEventListener("afterprint", () => Plotly.relayout("explorer", {width: null}));
}
