"use strict";
const PAGE_ROWS = 100;
const MOST_CHOICES = 200;
const collator = new Intl.Collator(undefined, { numeric: true });

// Text only ever enters the page as text: through properties and appended strings.
function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

function tally(values) {
  const counts = new Map();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return counts;
}

// Read conditions such as ">100 <200" or "<1%" as [sign, bound] pairs, or return why they cannot be read.
function parseConditions(typed, values, showsPercent) {
  const pattern = /\s*(?:and\b|&|;)?\s*(<=|>=|[<>=≤≥]?)\s*([-−+]?[\d.,]*\d(?:e[-+]?\d+)?)\s*(%?)\s*/giy;
  const found = [...typed.matchAll(pattern)];
  const usage = "Type a number, or limits such as >100 <200.";
  if (found.map(([text]) => text).join("") !== typed || found.slice(1).some(([, sign]) => !sign) || (found.length > 1 && !found[0][1])) return usage;
  const conditions = [];
  for (const [, sign, digits, percent] of found) {
    const isGrouped = /^\D?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$/.test(digits);
    const mayBeDecimal = /^[^,.]*,\d{3}$/.test(digits) && values.every((value) => Math.abs(value) < 1000) && !values.every((value) => value % 1 === 0);
    if (isGrouped && mayBeDecimal) return `Type ${digits} as ${digits.replace(",", "")} or as ${digits.replace(",", ".")}.`;
    const number = Number((isGrouped ? digits.replaceAll(",", "") : digits.replace(",", ".")).replace("−", "-"));
    if (isNaN(number)) return usage;
    conditions.push([{ "≤": "<=", "≥": ">=", "": "=" }[sign] ?? sign, percent && !showsPercent ? number / 100 : number]);
  }
  return conditions;
}

// A column is { name, values, numeric, text(row)?, cell(row)?, changing? }.
function dataTable(box, columns, noun = "row", everyRow = [...columns[0].values.keys()]) {
  const [previous, next] = box.querySelectorAll(".paging button");
  const textOf = (column, row) => column.text?.(row) ?? String(column.values[row] ?? "");
  let sorted = everyRow;
  let matching = everyRow;
  let first = 0;
  let isWanted = () => true;

  function draw() {
    const shown = matching.slice(first, first + PAGE_ROWS);
    const cell = (column, row) =>
      make("td", { className: column.numeric ? "number" : "" }, column.cell?.(row) ?? textOf(column, row));
    const rows = shown.map((row) => make("tr", {}, ...columns.map((column) => cell(column, row))));
    box.querySelector("tbody").replaceChildren(...rows);
    const some = matching.length < everyRow.length ? `${matching.length.toLocaleString("en")} of ` : "";
    const refusal = filters.map(({ control }) => control.validationMessage).find(Boolean);
    const part = shown.length < matching.length ? `; showing ${first + 1} to ${first + shown.length}` : "";
    box.querySelector("output").textContent = refusal || some + counted(everyRow.length, noun) + part;
    previous.hidden = next.hidden = !part;
    previous.disabled = !first;
    next.disabled = first + PAGE_ROWS >= matching.length;
    box.querySelector(".scroll").scrollTop = 0;
  }

  function refilter() {
    filters.forEach(({ control }) => control.setCustomValidity(""));
    matching = filters.reduce((rows, { control, keep }) => (control.value.trim() ? keep(rows) : rows), sorted.filter(isWanted));
    first = 0;
    draw();
  }

  function choiceFilter(column) {
    const control = make("select");
    const list = () => {
      const chosen = control.value;
      const counts = tally(everyRow.map((row) => column.values[row]));
      if (chosen && !counts.has(chosen.slice(1))) counts.set(chosen.slice(1), 0);
      const options = [...counts.keys()].sort(collator.compare).map(
        (value) => new Option(`${value || "(empty)"} (${counts.get(value).toLocaleString("en")})`, `=${value}`));
      control.replaceChildren(new Option("all", ""), ...options);
      control.value = chosen;
    };
    list();
    return { control, list, keep: (rows) => rows.filter((row) => `=${column.values[row]}` === control.value) };
  }

  // A whole value finds itself alone, a part finds all that hold it, and < or > compares numbers.
  function typedFilter(column) {
    const control = make("input", { type: "search", placeholder: column.numeric ? "> or <" : "find" });
    const keep = (rows) => {
      const typed = control.value.trim();
      if (column.numeric) {
        const conditions = parseConditions(typed, column.values, everyRow.some((row) => textOf(column, row).includes("%")));
        if (typeof conditions === "string") {
          control.setCustomValidity(conditions);
          return [];
        }
        const passes = (row, [sign, bound], value = column.values[row]) =>
          (sign[0] === "<" && value < bound) || (sign[0] === ">" && value > bound) || (sign.endsWith("=") && value === bound) ||
          (sign === "=" && Number(textOf(column, row)) === bound);
        return rows.filter((row) => column.values[row] !== null && conditions.every((each) => passes(row, each)));
      }
      if (column.values.includes(typed)) return rows.filter((row) => column.values[row] === typed);
      const part = typed.toLowerCase();
      return rows.filter((row) => column.values[row].toLowerCase().includes(part));
    };
    return { control, keep };
  }

  const filters = columns.map((column) => {
    const kinds = column.numeric ? Infinity : new Set(everyRow.map((row) => column.values[row])).size;
    const few = column.changing || (!column.cell && kinds <= MOST_CHOICES && kinds < everyRow.length);
    const filter = few ? choiceFilter(column) : typedFilter(column);
    filter.control.ariaLabel = `Filter by ${column.name}`;
    filter.control.hidden = everyRow.length <= 10;
    filter.control.addEventListener("input", refilter);
    return filter;
  });

  const headers = columns.map(({ name, values, numeric }, at) => {
    const button = make("button", {}, name);
    const header = make("th", { className: numeric ? "number" : "" }, button, filters[at].control);
    const compare = numeric ? (a, b) => a - b : collator.compare;
    button.addEventListener("click", () => {
      const sign = header.ariaSort === "ascending" ? -1 : 1;
      headers.forEach((other) => other.removeAttribute("aria-sort"));
      header.ariaSort = sign > 0 ? "ascending" : "descending";
      const isEmpty = (row) => values[row] === null || values[row] === "";
      sorted = sorted.toSorted((a, b) => isEmpty(a) - isEmpty(b) || sign * compare(values[a], values[b]));
      refilter();
    });
    return header;
  });

  for (const button of [previous, next]) {
    button.addEventListener("click", () => {
      first += PAGE_ROWS * button.dataset.step;
      draw();
    });
  }
  box.querySelector("thead tr").replaceChildren(...headers);
  box.querySelector(".paging").hidden = everyRow.length <= 10;
  draw();
  return {
    recount: () => columns.forEach((column, at) => column.changing && filters[at].list()),
    restrict(test) {
      isWanted = test;
      refilter();
    },
  };
}

for (const box of document.querySelectorAll(".table:has(td)")) {
  const rows = [...box.querySelector("tbody").rows];
  dataTable(box, [...box.querySelectorAll("th")].map((header, at) => {
    const texts = rows.map((row) => row.cells[at].textContent);
    // A figure with its interval, as 0.9 (0.8 to 1.0), sorts by the figure.
    const numeric = rows.some((row) => row.cells[at].className === "number") || (texts.some(Boolean) && texts.every((text) => /^(-?[\d.]+(e[-+]\d+)?( \(.* to .*\))?)?$/.test(text)));
    const values = numeric ? texts.map((text) => parseFloat(text.replaceAll(",", ""))).map((value) => (isNaN(value) ? null : value)) : texts;
    return { name: header.textContent, values, numeric, text: (row) => texts[row] };
  }));
}
