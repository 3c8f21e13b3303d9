"use strict";
const byId = (id) => document.getElementById(id);

const intervals = byId("intervals");
intervals.onchange = () => document.body.classList.toggle("intervals", intervals.checked);
intervals.onchange();

// The first click on a metric puts the best first. Cells without a number stay last.
for (const table of document.querySelectorAll("table.sortable")) {
  const heads = [...table.tHead.rows[0].cells];
  heads.forEach((head, index) => {
    head.firstChild.onclick = () => {
      const was = head.getAttribute("aria-sort");
      const text = head.classList.contains("label");
      const descending = was ? was === "ascending" : head.textContent.endsWith("\u2191");
      const aim = text ? null : head.textContent.match(/\u2192 (-?[\d.]+)$/);
      const key = (row) => {
        const value = parseFloat(row.cells[index].dataset.value);
        return text ? row.cells[index].textContent : aim ? Math.abs(value - aim[1]) : value;
      };
      heads.forEach((other) => other.removeAttribute("aria-sort"));
      head.setAttribute("aria-sort", descending ? "descending" : "ascending");
      for (const body of table.querySelectorAll("tbody.rows")) {
        const rows = [...body.rows].sort((first, second) => {
          const [a, b] = [key(first), key(second)];
          if (!text && (isNaN(a) || isNaN(b))) return isNaN(a) - isNaN(b);
          return (text ? a.localeCompare(b, "en", { numeric: true }) : a - b) * (descending ? -1 : 1);
        });
        body.append(...rows);
      }
    };
  });
}

if (byId("tests")) {
  const tests = JSON.parse(byId("tests").textContent);
  const [place, metric, show, matrix] = ["place", "metric", "show", "matrix"].map(byId);
  const short = (value) => (value === 0 || Math.abs(value) >= 0.001 ? value.toFixed(3) : value.toExponential(1));
  const add = (row, tag, text) => Object.assign(row.appendChild(document.createElement(tag)), { textContent: text });

  const shown = (column, at) => {
    const [value, margin] = [column[show.value][at], column.margin[at]];
    if (value === null) return "-";
    if (show.value === "p") return value < 0.001 ? "< 0.001" : value.toFixed(3);
    if (show.value === "effect") return value.toFixed(2);
    return short(value) + (margin === null ? "" : ` [${short(value - margin)}, ${short(value + margin)}]`);
  };
  const draw = () => {
    const column = tests[place.selectedIndex].columns[metric.selectedIndex];
    matrix.replaceChildren();
    const head = matrix.createTHead().insertRow();
    for (const name of ["", ...column.methods]) add(head, "th", name).scope = "col";
    const body = matrix.createTBody();
    column.methods.forEach((name, a) => {
      const row = body.insertRow();
      add(row, "th", name).scope = "row";
      column.methods.forEach((_, b) => {
        const at = a * column.methods.length + b;
        const cell = add(row, "td", a === b ? "" : shown(column, at) + (column.wins[at] ? " \u2713" : ""));
        cell.className = column.wins[at] ? "win" : "";
        if (a !== b) cell.title = `${column.tests[column.test[at]]}, n = ${column.n[at]}`;
      });
    });
  };
  place.append(...tests.map((each) => new Option(each.title)));
  place.onchange = () => {
    const [names, before] = [tests[place.selectedIndex].columns.map((each) => each.metric), metric.value];
    metric.replaceChildren(...names.map((name) => new Option(name, name, false, name === before)));
    draw();
  };
  metric.onchange = show.onchange = draw;
  place.onchange();
}
