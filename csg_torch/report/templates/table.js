// Sorts, filters and pages the rows. Users' text reaches the page only as text nodes and attribute values.
"use strict";
const PAGE_SIZE = 25;
const find = (selector) => document.querySelector(selector);
const collator = new Intl.Collator("en", { numeric: true });
const fixed = (value) => value.toFixed(3);
const whole = (value) => value.toLocaleString("en");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function unpack(text) {
  const letters = atob(text), bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function makeTable(data) {
  const value = (name, row) => data[name].values[data[name].codes[row]];
  const place = (row) => value("shift_in", row)?.replace("both", "content and texture");
  const verdict = (shifted, row) => (shifted ? ["yes", place(row)].filter(Boolean).join(", in ") : "no");
  const interval = (low, row) => `${fixed(low)} – ${fixed(value("csg_high", row))}`;
  const columns = [
    { name: "target", title: "Target" },
    { name: "severity", title: "Severity", kind: "number", text: String },
    { name: "label", title: "Class" },
    { name: "csg", title: "CSG", kind: "number", text: fixed },
    { name: "shifted", title: "Shifted", text: verdict },
    { name: "csg_low", title: "95% interval", kind: "number", text: interval },
    { name: "p_value", title: "p", kind: "number", text: (p) => (p >= 0.001 ? p.toPrecision(2) : p.toExponential(1)) },
    { name: "n_reference", title: "In reference", kind: "number", text: whole },
    { name: "n_target", title: "In target", kind: "number", text: whole },
  ].filter(({ name }) => data[name].values.length);
  const everyRow = Array.from(data.csg.codes.keys());
  let sorted = everyRow, shown = everyRow, start = 0;

  function draw() {
    const cell = (row) => ({ name, kind = "", text }) => {
      const item = value(name, row);
      const content = item === undefined ? "–" : text ? text(item, row) : element("bdi", {}, String(item));
      return element("td", { className: kind }, content);
    };
    // A note has a line of its own: a column for it would not fit.
    const note = (text) => element("td", { colSpan: columns.length }, element("bdi", {}, text));
    const lines = (row) => [
      element("tr", { className: "scores" }, ...columns.map(cell(row))),
      ...(value("note", row) ? [element("tr", { className: "note" }, note(value("note", row)))] : []),
    ];
    const rows = shown.slice(start, start + PAGE_SIZE);
    find(".rows tbody").replaceChildren(...rows.flatMap(lines));
    const range = `${whole(start + 1)}–${whole(start + rows.length)} of ${whole(shown.length)}`;
    find("#count").textContent = rows.length ? range : "No rows";
    find("#previous").disabled = start === 0;
    find("#next").disabled = start + PAGE_SIZE >= shown.length;
  }

  // Each word must be in the target, the class or the note. A number is not sought in notes, which are full of counts.
  function filter() {
    const words = find("#search").value.toLowerCase().split(/\s+/).filter(Boolean);
    shown = find("#only-shifted").checked ? sorted.filter((row) => value("shifted", row)) : sorted;
    for (const word of words) {
      const texts = [data.target, data.label, ...(/^\d+$/.test(word) ? [] : [data.note])];
      const hits = texts.map(({ values }) => values.map((item) => String(item).toLowerCase().includes(word)));
      shown = shown.filter((row) => texts.some(({ codes }, at) => hits[at][codes[row]]));
    }
    start = 0;
    draw();
  }

  // Rows with no value come last in either direction, and ties keep their order.
  function sort(column) {
    const sign = column.heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of columns) other.heading.ariaSort = null;
    column.heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const { codes, values } = data[column.name];
    const compare = values.some((item) => typeof item === "string") ? collator.compare : (a, b) => a - b;
    const order = Array.from(values.keys()).sort((a, b) => sign * compare(values[a], values[b]));
    const ranks = new Array(values.length);
    order.forEach((code, rank) => (ranks[code] = rank));
    const rank = (row) => ranks[codes[row]] ?? values.length;
    sorted = sorted.slice().sort((a, b) => rank(a) - rank(b));
    filter();
  }

  for (const column of columns) {
    const button = element("button", { onclick: () => sort(column) }, column.title);
    column.heading = element("th", { className: column.kind ?? "" }, button);
    find(".rows thead tr").append(column.heading);
  }
  find("#search").oninput = find("#only-shifted").onchange = filter;
  find("#previous").onclick = () => { start -= PAGE_SIZE; draw(); };
  find("#next").onclick = () => { start += PAGE_SIZE; draw(); };
  find(".controls").hidden = everyRow.length < 2;
  const byScore = columns.find(({ name }) => name === "csg");
  byScore ? sort(byScore) : draw();
}

function nameStripes(labels) {
  for (const strip of document.querySelectorAll(".strip img")) {
    strip.onpointermove = ({ offsetX }) => {
      strip.title = labels[Math.floor((offsetX / strip.clientWidth) * labels.length)] ?? "";
    };
  }
}

// In a notebook's frame, following a link to #part would load the notebook there.
for (const link of document.querySelectorAll("nav a")) {
  link.onclick = (event) => { event.preventDefault(); find(link.getAttribute("href")).scrollIntoView(); };
}
unpack(find("#table").dataset.rows).then(({ columns, stripLabels }) => {
  makeTable(columns);
  nameStripes(stripLabels);
});
