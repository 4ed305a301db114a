// The labels given in a page without a server: kept in the browser, and saved as the next command's table.
// In a search they are held as these two, as the word for a rejection can still change.
const HIT = "\u0001hit";
const REJECTED = "\u0001rejected";
const MOST_UNDOS = 200;
const QUESTIONS_AT_ONCE = 3;

function startReview(batch, review, predictions, noun) {
  const { keys, verdicts, candidates, classes, questions } = review;
  const storageKey = `bagwise-${review.scope}`;
  const bar = batch.querySelector(".review");
  const labels = keys.map(() => "");
  const listeners = [];
  // All is filed by the key of a bag's content, so it outlives the page and a change of names.
  // `own` holds a bag's label ("" strikes it out), `named` that of its candidate class, and `seen`
  // the labels that the data had, or that were saved, while the decision stood.
  let work = { own: {}, named: {}, seen: {}, meanings: {}, undos: [], saved: "" };
  let isKept = true;
  let names = new Map();

  // Several words for a rejection are reasons, of which none holds for all.
  let rejection;
  function findRejection() {
    const words = questions.filter(({ label }) => work.meanings[label] === "rejected");
    rejection = words.length === 1 ? words[0] : undefined;
  }
  const wordFor = (label) => (label === HIT ? verdicts[0] : label === REJECTED ? (rejection?.label ?? verdicts[1]) : label);
  function inData(row) {
    const label = review.earlier[row];
    const meaning = !verdicts ? "" : label === verdicts[0] ? "hit" : label === verdicts[1] ? "rejected" : work.meanings[label];
    return meaning === "hit" ? HIT : meaning === "rejected" ? REJECTED : label;
  }
  // A label in the data that this browser has never seen was given elsewhere, and later.
  const ownLabel = (row) => (!inData(row) || work.seen[keys[row]]?.includes(inData(row)) ? work.own[keys[row]] : undefined);
  const isMember = (row) => candidates[row] >= 0;
  const membersOf = (candidate) => [...candidates.keys()].filter((row) => candidates[row] === candidate);
  function see(row, label) {
    if (label) work.seen[keys[row]] = [...new Set([...(work.seen[keys[row]] ?? []), label])];
  }

  // As our own tables do, keep a spreadsheet from taking text for a formula.
  function csvCell(text) {
    const isUnsafe = /^'*[=+\-@\s＝＋－＠]|\s$/.test(text) && !/^[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$/.test(text);
    const cell = isUnsafe ? `'${text}` : text;
    return /[^\w.-]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell;
  }

  // A label that was saved once may have been taught, so the model must be told that it is gone.
  const isWithdrawn = (row) => Boolean(review.withdrawn && !labels[row] && work.seen[keys[row]]);
  const savedLabel = (row) => (isWithdrawn(row) ? review.withdrawn : wordFor(labels[row]));

  // The name follows the content, so the command never takes an earlier download by mistake.
  function fileName() {
    let hash = 2166136261;
    for (const letter of keys.map((key, row) => key + savedLabel(row)).join("\n")) hash = Math.imul(hash ^ letter.codePointAt(0), 16777619);
    return `labels-${(hash >>> 0).toString(36)}.csv`;
  }

  function nameOf(candidate) {
    const members = membersOf(candidate);
    const given = tally(members.map((row) => work.named[keys[row]]).filter(Boolean));
    return [...given].find(([, count]) => 2 * count > members.length)?.[0] ?? "";
  }

  function summary() {
    const changed = labels.filter((label, row) => label && label !== inData(row));
    const listed = [...tally(changed)].map(([label, count]) =>
      `${count.toLocaleString("en")} ${wordFor(label)}${verdicts || knownAs(label, classes) ? "" : " (new class)"}`);
    const takenBack = labels.filter((label, row) => isWithdrawn(row) || (!label && inData(row))).length;
    if (takenBack) listed.push(`${takenBack.toLocaleString("en")} taken back`);
    const isAnswered = questions.some(({ label }) => ["hit", "rejected"].includes(work.meanings[label]));
    return listed.length ? `Labelled: ${listed.join(", ")}.` : isAnswered ? "The labels' meanings are noted." : "";
  }

  function refresh() {
    findRejection();
    names = new Map([...new Set(candidates)].filter((each) => each >= 0).map((each) => [each, nameOf(each)]));
    keys.forEach((key, row) => (labels[row] = ownLabel(row) ?? (names.get(candidates[row]) || work.named[key] || inData(row))));
    const [done, name] = [summary(), fileName()];
    const state = work.saved === name ? "Saved." : isKept ? "Not saved yet." : "This browser keeps nothing: save before you leave.";
    bar.querySelector("output").textContent = done ? `${done} ${state}` : `No new ${verdicts ? "decision" : "label"} yet.`;
    bar.querySelector(".save").disabled = !done;
    bar.querySelector(".undo").disabled = !lastUndo();
    bar.querySelector(".next").hidden = !done || work.saved !== name;
    bar.querySelector("code").textContent = `${(rejection ?? review).command} --labels ${name}`;
    const choices = new Set(verdicts ? [] : [...classes, ...labels.filter(Boolean)]);
    batch.querySelector("datalist").replaceChildren(...[...choices].map((choice) => new Option(choice, choice)));
    listeners.forEach((listener) => listener());
  }

  function ask() {
    const answer = (label) => (meaning) => {
      work.meanings[label] = meaning;
      keep();
      ask();
    };
    const waiting = questions.filter(({ label }) => !work.meanings[label]).slice(0, QUESTIONS_AT_ONCE);
    const asked = questions.filter((each) => work.meanings[each.label] || waiting.includes(each)).map((each) => meaningQuestion(each, noun, work.meanings[each.label], answer(each.label)));
    batch.querySelector(".questions").replaceChildren(...asked);
  }

  function keep() {
    try {
      localStorage.setItem(storageKey, JSON.stringify(work));
    } catch {
      isKept = false;
    }
    refresh();
  }

  function restore() {
    try {
      work = JSON.parse(localStorage.getItem(storageKey)) ?? work;
    } catch {
      isKept = false;
    }
    Object.setPrototypeOf(work.meanings, null); // its keys are the user's own words
    refresh();
    ask();
  }

  function save() {
    if (bar.querySelector(".save").disabled) return;
    const columns = review.columns.map(([name, cells]) => [name, ...(name === "label" ? review.rows.map(savedLabel) : cells)].map(csvCell));
    const lines = columns[0].map((_, row) => `${columns.map((cells) => cells[row]).join(",")}\n`);
    const href = URL.createObjectURL(new Blob(["\ufeff", lines.join("")], { type: "text/csv" }));
    work.saved = fileName();
    labels.forEach((label, row) => label !== inData(row) && see(row, label));
    make("a", { href, download: work.saved }).click();
    keep();
  }

  // Change one field for some bags. A run of typing in one box is one step to undo.
  function change(field, rows, label, box) {
    const before = rows.map((row) => [keys[row], work[field][keys[row]] ?? null]);
    if (!box || box !== lastBox) work.undos = [...work.undos.slice(1 - MOST_UNDOS), { field, before }];
    lastBox = box;
    for (const row of rows) {
      see(row, inData(row));
      work[field][keys[row]] = label;
    }
    keep();
  }

  // Only a step that can be seen on this page may be taken back from it.
  const rowOf = new Map(keys.map((key, row) => [key, row]));
  const lastUndo = () => work.undos.findLast(({ before }) => rowOf.has(before[0][0]));
  let lastBox;
  function undo() {
    const step = lastUndo();
    if (!step) return undefined;
    work.undos.splice(work.undos.indexOf(step), 1);
    const isCleared = (key) => verdicts && work.seen[key] && !review.earlier[rowOf.get(key)];
    for (const [key, label] of step.before) work[step.field][key] = label ?? (isCleared(key) ? "" : undefined);
    lastBox = undefined;
    keep();
    return rowOf.get(step.before[0][0]);
  }

  addEventListener("storage", (event) => event.key === storageKey && restore());
  restore();

  const set = (row, label, box) => change("own", [row], label, box);
  const isKnown = (row) => classes.includes(String(predictions[row]));
  return {
    labels,
    wordFor,
    save,
    undo,
    onChange: (listener) => listeners.push(listener),
    nameOf: (candidate) => names.get(candidate) ?? "",
    name: (candidate, text, box) => change("named", membersOf(candidate), text || undefined, box),
    stateOf(row) {
      if (verdicts) return { [HIT]: "confirmed", [REJECTED]: "struck" }[labels[row]] ?? "";
      return ownLabel(row) === "" ? "struck" : !labels[row] ? "" : labels[row] === String(predictions[row]) ? "confirmed" : "labelled";
    },
    type: (row, text, box) => set(row, text || (verdicts || isMember(row) ? "" : undefined), box),
    clear: (row) => set(row, verdicts ? "" : undefined),
    no: (row) => set(row, verdicts ? REJECTED : ""),
    canConfirm: (row) => Boolean(verdicts) || isMember(row) || isKnown(row),
    // A label that was typed stands.
    yes: (row) => set(row, verdicts ? HIT : ownLabel(row) || (isMember(row) || !isKnown(row) ? undefined : labels[row] || String(predictions[row]))),
  };
}
