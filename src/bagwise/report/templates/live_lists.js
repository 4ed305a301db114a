// The history, and the list in which any record can be looked up.
let first = 0;
let pageRows = 0;
let listRequest = 0;

function labelControl(row) {
  const isSearch = state.mode === "search";
  const control = isSearch ? make("select") : make("input", { placeholder: row.answer, dir: "auto" });
  if (isSearch) control.append(...Object.entries(VERDICTS).map(([label, word]) => new Option(word, label)));
  else control.setAttribute("list", "labels");
  const onchange = () => relabel(row, control, control.value.trim());
  return Object.assign(control, { value: row.label, ariaLabel: `Decision on ${nameOf(row)}`, onchange });
}

async function relabel(row, control, label) {
  const remark = state.mode === "model" ? newClassRemark(label, allClasses()) : "";
  await exclusively(async () => {
    await send("decide", { [row.key]: label });
    row.label = label;
    find("#list output").textContent = `Saved as ${wordFor(label)}: ${nameOf(row)}. ${remark}`;
  });
  control.value = row.label;
}

async function loadList() {
  const own = ++listRequest;
  const asked = { view: viewName, query: find("#query").value, label: find("#only").value, first };
  const told = await (await request(address("list", asked))).json();
  if (own !== listRequest) return;
  pageRows = told.pageRows;
  find("#list ol").replaceChildren(...told.rows.map((row) => {
    const onclick = () => exclusively(async () => {
      const list = viewName;
      await showRecord(row);
      returnTo = list;
    });
    const control = labelControl(row);
    const item = make("li", {}, make("button", { className: "link", dir: "auto", onclick }, nameOf(row)), control);
    return Object.assign(item, { relabel: (label) => relabel(row, control, label) });
  }));
  const order = viewName === "history" ? "the latest first" : "in the order of the queue";
  const part = told.total > pageRows ? `; showing ${first + 1} to ${first + told.rows.length}` : "";
  find("#list output").textContent = `${counted(told.total, viewName === "history" ? "decision" : state.noun)}, ${order}${part}`;
  const [previous, next] = document.querySelectorAll("#list [data-step]");
  previous.hidden = next.hidden = !part;
  previous.disabled = !first;
  next.disabled = first + pageRows >= told.total;
}

async function showList(name) {
  const chosen = find("#only").value;
  const labels = state.mode === "search" ? ["hit", "rejected"] : state.given;
  find("#only").replaceChildren(new Option("all", ""), ...labels.map((label) => new Option(label, label, false, label === chosen)));
  showView(name);
  await loadList();
  find(name === "all" ? "#query" : "#list li .link")?.focus();
}

function resetList() {
  first = 0;
  find("#query").value = find("#only").value = "";
}

const reloadList = () => loadList().catch((error) => showProblem(error.message));
let typing;
find("#list form").addEventListener("input", () => {
  first = 0;
  clearTimeout(typing);
  typing = setTimeout(reloadList, 150);
});
find("#list .paging").addEventListener("click", ({ target }) => {
  if (!target.dataset.step) return;
  first += pageRows * target.dataset.step;
  reloadList();
});
