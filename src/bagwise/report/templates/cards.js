// Joins each batch's cards, tables and keys to its review.
function numberText(value, isWhole) {
  if (value === null || value === undefined) return "";
  const size = Math.abs(value);
  return isWhole ? String(value) : size && size < 0.01 ? value.toPrecision(2) : value.toFixed(size >= 1000 ? 0 : size >= 100 ? 1 : 3);
}

function isInView(element) {
  const { top, bottom, height } = element.getBoundingClientRect();
  return height > 0 && top < innerHeight - 150 && bottom > 100;
}

function goTo(card) {
  if (!card.offsetParent) card.closest("section").classList.add("unfolded");
  card.focus({ preventScroll: true });
  card.scrollIntoView({ block: "nearest" });
}

function edit(input) {
  input?.focus();
  input?.select();
}

// Returns the function that carries out a key for this batch.
function startBatch(batch) {
  const data = JSON.parse(batch.querySelector("script").textContent);
  const valuesOf = new Map(data.columns);
  const [ids, titles] = [valuesOf.get("name"), valuesOf.get("title")];
  const cards = [...batch.querySelectorAll(".card")];
  const rowOf = (card) => Number(card.dataset.bag);
  const cardOf = new Map(cards.map((card) => [rowOf(card), card]));
  const review = data.review && startReview(batch, data.review, valuesOf.get("prediction"), data.noun);
  const isSearch = Boolean(data.review?.verdicts);
  const canOpen = (row) => cardOf.has(row) || Boolean(data.texts[row]);

  // A search goes on past its last card, as far as the page holds the texts.
  function neighbour(row, step) {
    const shown = cards.filter((card) => !card.hidden);
    const next = cardOf.has(row) && shown[shown.indexOf(cardOf.get(row)) + step];
    return next ? rowOf(next) : isSearch && viewer.open && row + step !== data.count && canOpen(row + step) ? row + step : row;
  }

  // Do what a key means on a bag, and return the bag to be on afterwards, if the key is ours.
  function pressOn(row, key) {
    const steps = { j: 1, ArrowRight: 1, k: -1, ArrowLeft: -1, y: 1, x: 1, c: 0 };
    if (key === "u") return review?.undo() ?? row;
    if (!Object.hasOwn(steps, key)) return undefined;
    if ("yxc".includes(key)) {
      const hasButton = isSearch || cardOf.get(row).querySelector(`[data-key=${key}]`);
      if (!review || !(hasButton || (key === "y" && review.labels[row]))) return row;
      review[{ y: "yes", x: "no", c: "clear" }[key]](row);
    }
    return neighbour(row, steps[key]);
  }

  // Judging a bag in the viewer moves on to the next, so a ranking can be read without closing it.
  function open(row) {
    const card = cardOf.get(row);
    const text = () => ({ title: ids[row], evidence: make("div", { className: "whole", dir: "auto" }, data.texts[row]) });
    const buttons = [...(card ?? cards[0]).querySelectorAll("[data-key]:not([hidden])")];
    view({
      ...(card ? cardView(card) : text()),
      buttons: review && (card || isSearch) ? [...buttons, make("button", { className: "undo" }, "Undo")].map(withUndoKey) : [],
      state: review?.stateOf(row),
      press(key) {
        const next = card || isSearch ? pressOn(row, key) : undefined;
        if (next !== undefined && canOpen(next)) open(next);
      },
      closed: () => card && goTo(card),
    });
  }
  function withUndoKey(button) {
    button.dataset.key ??= "u";
    return button;
  }

  function labelBox(row) {
    const box = isSearch ? make("select") : make("input", { placeholder: "label", dir: "auto" });
    if (isSearch) {
      const choices = new Set(["", HIT, REJECTED, review.labels[row]]);
      box.append(...[...choices].map((each) => new Option({ "": "not read", [HIT]: "hit", [REJECTED]: "rejected" }[each] ?? each, each)));
    } else box.setAttribute("list", batch.querySelector("datalist").id);
    box.dataset.bag = row;
    return Object.assign(box, { value: review.labels[row], ariaLabel: `Label of ${ids[row]}` });
  }

  const columns = data.columns.map(([name, values]) => {
    const numeric = values.every((value) => typeof value !== "string");
    const isWhole = numeric && values.every(Number.isInteger);
    const text = numeric ? (row) => numberText(values[row], isWhole) : undefined;
    return { name: name.replaceAll("_", " "), values, numeric, text };
  });
  const named = columns[titles ? 1 : 0];
  named.cell = (row) => {
    const onclick = () => (cardOf.has(row) && !titles ? goTo(cardOf.get(row)) : open(row));
    return canOpen(row) ? make("button", { className: "link", onclick }, named.values[row]) : named.values[row];
  };
  const shownLabels = [];
  const labelColumn = { name: isSearch ? "decision" : "label", values: shownLabels, changing: true, cell: labelBox };
  const listLabels = () => review.labels.forEach((label, row) => (shownLabels[row] = review.wordFor(label)));
  if (review) {
    listLabels();
    columns.splice(titles ? 2 : 1, 0, labelColumn);
  }
  const [whole, history] = batch.querySelectorAll(".table");
  const rows = [...ids.keys()];
  const tables = [dataTable(whole, columns, data.noun, rows.slice(0, data.count))];
  if (history) tables.push(dataTable(history, columns.slice(0, columns.indexOf(labelColumn) + 1), data.noun, rows.slice(data.count)));

  fillPreviews(batch);
  for (const button of batch.querySelectorAll(".preview[data-member]")) {
    const row = Number(button.dataset.member);
    fillPreview(button, ids[row], cardOf.get(row).querySelector(".why"));
    button.onclick = () => open(row);
  }

  batch.querySelector(".by-label")?.addEventListener("input", ({ target: { value } }) => {
    for (const card of cards) card.hidden = value && ![...card.querySelectorAll("[data-label]")].some((each) => each.dataset.label === value);
    batch.querySelector("section").classList.add("unfolded");
    const chances = valuesOf.get(`probability_${value}`);
    tables[0].restrict((row) => !value || chances[row] > 0.5);
  });

  batch.addEventListener("click", ({ target }) => {
    const card = target.closest(".card");
    if (target.matches(".unfold")) target.closest("section").classList.add("unfolded");
    else if (target.matches(".save")) review.save();
    else if (target.matches(".undo")) press("u");
    else if (target.dataset.key) pressOn(rowOf(card), target.dataset.key);
    else if (target.closest(".open, .card > .why .picture")) open(rowOf(card));
  });

  // Returns whether the key was ours. It never judges a card that is out of sight.
  function press(key) {
    const focused = document.activeElement.closest(".card");
    const card = (batch.contains(focused) && focused) || cards.find(isInView) || cards[0];
    if (key === "s" && review) review.save();
    else if (key === "/") edit(whole.querySelectorAll("th")[titles ? 1 : 0].querySelector("input"));
    else if (key === "n") edit(card.closest("section").querySelector("h2 input") ?? batch.querySelector("h2 input"));
    else if (key === "e") edit(card.querySelector("input"));
    else if (key === "o" || (key === "Enter" && document.activeElement === card)) open(rowOf(card));
    else if (("yxc".includes(key) && !isInView(card)) || ("jk".includes(key) && card !== focused)) goTo(card);
    else {
      const next = pressOn(rowOf(card), key);
      if (next === undefined) return false;
      if (cardOf.has(next)) goTo(cardOf.get(next));
    }
    return true;
  }
  if (!review) return press;

  for (const [row, card] of cardOf) {
    if (!review.canConfirm(row)) card.querySelector("[data-key=y]").remove();
    if (!isSearch) card.querySelector(".verdict").append(labelBox(row));
  }
  // Every keystroke counts, so that a reload in the middle of a name loses nothing.
  batch.addEventListener("input", ({ target }) => {
    const { bag, candidate } = target.dataset;
    if (!(bag ?? candidate)) return;
    target.setCustomValidity(isSearch ? "" : objection(target.value.trim(), data.review.novel));
    const text = target.validity.valid ? target.value.trim() : "";
    const box = isSearch ? undefined : target;
    if (bag) review.type(Number(bag), text, box);
    else review.name(Number(candidate), text, box);
  });
  batch.addEventListener("change", ({ target }) => target.reportValidity());

  function show() {
    const { classes } = data.review;
    for (const box of batch.querySelectorAll(":is(input, select)[data-bag], input[data-candidate]")) {
      const { bag, candidate } = box.dataset;
      const label = bag ? review.labels[bag] : review.nameOf(Number(candidate));
      const remark = box.closest(".card, h2")?.querySelector(":scope > .remark");
      const isInherited = bag && label === review.nameOf(data.review.candidates[bag]);
      if (remark) remark.textContent = isInherited ? "" : newClassRemark(label, classes);
      if (box === document.activeElement && document.hasFocus()) continue;
      box.value = label;
      box.setCustomValidity("");
    }
    for (const [row, card] of cardOf) card.dataset.state = review.stateOf(row);
    listLabels();
    tables.forEach((table) => table.recount());
    if (!history) return;
    const counts = tally(review.labels.slice(data.count));
    batch.querySelector(".history-count").textContent =
      `${counted(counts.get(HIT) ?? 0, "hit")} and ${counted(counts.get(REJECTED) ?? 0, "rejection")}. You can change any of them.`;
  }
  review.onChange(show);
  show();
  return press;
}

const batches = new Map([...document.querySelectorAll(".batch")].map((batch) => [batch, startBatch(batch)]));
if (!location.hash) document.querySelector(".card")?.focus({ preventScroll: true });

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (!isShortcut(event)) return;
  if (target.matches("input, select")) {
    if (key !== "Escape" && !(key === "Enter" && target.matches("input:valid"))) return;
    const card = target.closest(".card") ?? target.closest("section")?.querySelector(".card");
    const link = key === "Enter" && target.matches("th input") && target.closest("table").querySelector("td .link");
    target.blur();
    if (card) goTo(card);
    else if (link) link.focus();
    event.preventDefault();
    return;
  }
  const all = [...batches.keys()];
  const batch = [target.closest(".batch"), ...all].find((each) => each && isInView(each)) ?? all[0];
  if (!(event.repeat && "yxu".includes(key)) && batches.get(batch)(key)) event.preventDefault();
});
