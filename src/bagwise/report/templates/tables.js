const collator = new Intl.Collator(undefined, { numeric: true });

for (const box of document.querySelectorAll(".table")) {
  const body = box.querySelector("tbody");
  const rows = [...body.rows].map((element) => ({
    element,
    cells: [...element.cells].map((cell) => cell.textContent),
  }));

  box.querySelector("input")?.addEventListener("input", (event) => {
    const words = event.target.value.toLowerCase().split(/\s+/);
    for (const { element, cells } of rows) {
      const text = cells.join(" ").toLowerCase();
      element.hidden = !words.every((word) => text.includes(word));
    }
    const shown = rows.filter((row) => !row.element.hidden).length;
    box.querySelector("output").textContent = `${shown} of ${rows.length} rows`;
  });

  const headers = [...box.querySelectorAll("th")];
  headers.forEach((header, column) => {
    const numeric = rows.some((row) => row.element.cells[column].classList.contains("number"));
    const compare = numeric ? (a, b) => a - b : collator.compare;
    header.addEventListener("click", () => {
      const sign = header.ariaSort === "ascending" ? -1 : 1;
      headers.forEach((other) => other.removeAttribute("aria-sort"));
      header.ariaSort = sign > 0 ? "ascending" : "descending";
      rows.sort((a, b) => sign * compare(a.cells[column], b.cells[column]));
      body.replaceChildren(...rows.map((row) => row.element));
    });
  });
}
