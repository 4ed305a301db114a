// What both kinds of page say about labels.

// Labels that differ only in letter case or spaces are one class.
const spellingKey = (label) => label.toLowerCase().replace(/\s/g, "");

function editDistance(first, second) {
  let row = Array.from({ length: second.length + 1 }, (_, at) => at);
  for (let i = 1; i <= first.length; i++) {
    const above = row;
    row = [i];
    for (let j = 1; j <= second.length; j++) {
      row[j] = Math.min(above[j] + 1, row[j - 1] + 1, above[j - 1] + (first[i - 1] !== second[j - 1]));
    }
  }
  return row[second.length];
}

const knownAs = (label, classes) => classes.find((name) => spellingKey(name) === spellingKey(label));

// A slip of the keyboard would make a class of one, so say when a label is new and what it is near.
function newClassRemark(label, classes) {
  if (!label || knownAs(label, classes)) return "";
  const typed = spellingKey(label);
  const near = classes.find((name) => {
    const known = spellingKey(name);
    return editDistance(typed, known) <= Math.min(2, known.length / 3) || (typed.length > 2 && known.startsWith(typed));
  });
  return near ? `“${label}” would be a new class. Did you mean “${near}”?` : `“${label}” will be a new class.`;
}

// Why this text cannot be a class, if it cannot.
const objection = (label, novel) =>
  label && spellingKey(label) === spellingKey(novel) ? `“${label}” is the model's word for anything unknown. Give the class a name.` : "";

// Ask what a label of the data means to a search. `answer` gets "rejected", "hit" or "unread".
function meaningQuestion({ label, count }, noun, chosen, answer) {
  const choices = { rejected: "Rejected", hit: "A hit", unread: "Not read yet" };
  const buttons = Object.entries(choices).map(([meaning, text]) =>
    make("button", { ariaPressed: String(meaning === chosen), onclick: () => answer(meaning) }, text));
  const question = `${counted(count, noun)} ${count === 1 ? "is" : "are"} labelled “${label}”. What does that mean? `;
  return make("p", { className: chosen ? "question note" : "question notice" }, question, ...buttons);
}

// A held key, or the second click of a double click, would judge something that nobody has seen.
const isRepeat = (event) => event.repeat || event.detail > 1;
const isShortcut = (event) => !(event.ctrlKey || event.metaKey || event.altKey || event.isComposing);
