"use strict";

const plain = text => text.replaceAll("−", "-").toLowerCase().trim();

// A cell sorts by its first number, which ">" and "<" nudge. Cells with none come last, by their text.
function numberIn(text) {
  const found = plain(text).replaceAll(",", "").match(/^([<>]?)\+?(-?\d*\.?\d+(e[-+]?\d+)?)(?![\w[])/);
  return found ? Number(found[2]) + ({">": 1e-9, "<": -1e-9}[found[1]] ?? 0) : NaN;
}

// A third click gives the rows back their own order.
function sortBy(table, head, own) {
  const next = {null: "ascending", ascending: "descending", descending: null}[head.ariaSort];
  const way = next === "ascending" ? 1 : -1, collator = new Intl.Collator("en", {numeric: true});
  const rows = own.map(row => {
    const text = row.cells[head.cellIndex].textContent;
    return {row, text, value: numberIn(text)};
  });
  if (next) {
    rows.sort((a, b) =>
      !a.text - !b.text || isNaN(a.value) - isNaN(b.value) || way * (a.value - b.value || collator.compare(a.text, b.text)));
  }
  for (const other of head.parentNode.cells) other.ariaSort = null;
  head.ariaSort = next;
  table.tBodies[0].append(...rows.map(each => each.row));
}

function filterBy(text, rows, count) {
  const wanted = plain(text);
  for (const row of rows) row.hidden = ![...row.cells].some(cell => plain(cell.textContent).includes(wanted));
  const shown = rows.filter(row => !row.hidden).length;
  count.textContent = wanted ? `${shown} of ${rows.length} rows match “${text.trim()}”` : "";
}

for (const table of document.querySelectorAll(".long > table")) {
  const rows = [...table.tBodies[0].rows];
  for (const head of table.tHead.lastElementChild.cells) {
    const button = Object.assign(document.createElement("button"), {textContent: head.textContent, title: "Sort"});
    button.addEventListener("click", () => sortBy(table, head, rows));
    head.replaceChildren(button);
  }
  const filter = Object.assign(document.createElement("input"), {type: "search", placeholder: "Filter rows"});
  const count = document.createElement("output");
  filter.ariaLabel = filter.placeholder;
  filter.addEventListener("input", () => filterBy(filter.value, rows, count));
  table.before(filter, count);
}

const slider = document.getElementById("alpha");
if (slider) {
  const stepsOf = name => [...document.querySelectorAll(`[data-${name}]`)].map(each => [each, JSON.parse(each.dataset[name])]);
  const paths = stepsOf("paths"), texts = stepsOf("texts");
  const move = () => {
    for (const [each, steps] of paths) each.setAttribute("d", steps[slider.value]);
    for (const [each, steps] of texts) each.textContent = steps[slider.value];
    slider.ariaValueText = document.getElementById("alphas").textContent;
  };
  slider.addEventListener("input", move);
  document.getElementById("reset").addEventListener("click", () => {
    slider.value = slider.defaultValue;
    move();
  });
  move();
}
