// The page of `bagwise review`. The server holds every decision; this shows one record at a time.
const find = (selector) => document.querySelector(selector);
const token = new URLSearchParams(location.search).get("token");
const address = (path, more = {}) => `${path}?${new URLSearchParams({ token, ...more })}`;
const POLL_MILLISECONDS = 1000;
const MOST_CLASS_BUTTONS = 9;
const VERDICTS = { hit: "hit", rejected: "rejected", "": "not read" };

let state; // as the server last told it
let current; // { row } for one record, { members } for a candidate class, or {} at the end
let viewName = "queue";
let returnTo; // the list from which the record was opened
let isBusy = false;
let poll;

async function request(path, options) {
  let response;
  try {
    response = await fetch(path, options);
  } catch {
    throw new Error("The review is not running. Run the same bagwise review command again, then go on here.");
  }
  if (!response.ok) throw new Error(await response.text());
  return response;
}

function showProblem(text) {
  Object.assign(find("#problem"), { textContent: text, hidden: !text });
}

// One thing at a time: a key pressed before the next record is on the screen must not judge it.
async function exclusively(work) {
  if (isBusy) return;
  document.body.ariaBusy = String((isBusy = true));
  try {
    await work();
    showProblem("");
  } catch (error) {
    showProblem(error.message);
  } finally {
    document.body.ariaBusy = String((isBusy = false));
  }
}

// The server answers only when the change is on its disk.
async function send(action, body = {}) {
  try {
    showState(await (await request(address(`do/${action}`), { method: "POST", body: JSON.stringify(body) })).json());
  } catch (error) {
    throw new Error(`That was not saved. ${error.message}`);
  }
  return state.result;
}

const loadState = async () => showState(await (await request(address("state"))).json());
const nameOf = (row) => row.title || row.name;
const wordFor = (label) => (state.mode === "search" ? VERDICTS[label] : label || "no label");

// A class keeps its number key when others are added or taught.
let classOrder = [];
function allClasses() {
  const now = new Set([...state.classes, ...state.given]);
  return (classOrder = [...new Set([...classOrder, ...now])].filter((name) => now.has(name)));
}

function showState(told) {
  state = told;
  document.body.dataset.mode = state.mode;
  (state.mode === "search" ? showSearch : showLabelling)();
  // On a phone, the progress lies below the screen's edge.
  find("#brief a").textContent = find("#counts").textContent + (state.canStop ? ". You can stop." : state.untaught ? ". Teach…" : "");
  const absent = `${counted(state.absent, "earlier decision")} ${state.absent === 1 ? "is" : "are"} kept for ${state.noun}s that have changed or left the data.`;
  find("#notes").replaceChildren(...[...state.notes, ...(state.absent ? [absent] : [])].map((note) => make("p", { className: "note" }, note)));
  for (const button of document.querySelectorAll("[data-key=u]")) button.disabled = !state.canUndo;
  for (const link of document.querySelectorAll("[data-file$=ris]")) link.hidden = state.noun !== "record";
  clearTimeout(poll);
  if (state.busy) poll = setTimeout(refreshQuietly, POLL_MILLISECONDS);
}

// Renew the progress, but never swap the record that is being read.
async function refreshQuietly() {
  const before = state;
  try {
    const told = await (await request(address("state"))).json();
    if (state === before) showState(told);
  } catch {
    // The next decision will say that the review is not running.
  }
}

let asked;
function showSearch() {
  const { hitsAt, read, count, noun } = state;
  find("#counts").textContent = `${counted(hitsAt.length, "hit")} · ${read.toLocaleString("en")} of ${count.toLocaleString("en")} read`;
  Object.assign(find("#advice"), { textContent: state.advice, className: state.canStop ? "stop" : "" });
  find("#bound").textContent = state.bound;
  const point = (at, found) => `${(100 * at) / Math.max(read, 1)},${100 - (100 * found) / Math.max(hitsAt.length, 1)}`;
  const steps = hitsAt.flatMap((at, found) => [point(at - 1, found), point(at, found + 1)]);
  find("#recall").setAttribute("points", [point(0, 0), ...steps, point(read, hitsAt.length)].join(" "));
  const since = hitsAt.length && read - hitsAt.at(-1);
  find("aside figure").hidden = !read;
  find("aside figcaption").textContent =
    `Hits found (up to ${hitsAt.length.toLocaleString("en")}) against ${noun}s read (up to ${read.toLocaleString("en")}).` +
    (since ? ` The last ${since === 1 ? "one was" : `${since.toLocaleString("en")} held`} no hit.` : "");
  if (asked === JSON.stringify(state.questions)) return;
  asked = JSON.stringify(state.questions);
  const answer = (label) => (meaning) => exclusively(() => send("meaning", { label, meaning }).then(showNext));
  const ask = (each) => meaningQuestion(each, noun, each.meaning, answer(each.label));
  find("#questions").replaceChildren(...state.questions.filter((each) => !each.meaning).map(ask));
  find("#answered").replaceChildren(...state.questions.filter((each) => each.meaning).map(ask));
}

function showLabelling() {
  const { noun, read, count, novelLeft, candidatesLeft, untaught } = state;
  find("#counts").textContent = `${read.toLocaleString("en")} of ${count.toLocaleString("en")} labelled`;
  const classes = candidatesLeft === 1 ? "1 possible new class" : `${candidatesLeft} possible new classes`;
  find("#advice").textContent = !state.left ? "Everything has a label."
    : novelLeft ? `${counted(novelLeft, noun)} unlike any known class ${novelLeft === 1 ? "comes" : "come"} first${candidatesLeft ? `, with ${classes} among them` : ""}. Then come those that the model is least sure of.`
    : "Those that the model is least sure of come first. Stop when you find that it is right about them.";
  find("#teach").disabled = !untaught;
  find("#teach span").textContent = untaught ? `Teach the model ${counted(untaught, "change")}` : "Nothing new to teach";
  find("#labels").replaceChildren(...allClasses().map((name) => new Option(name, name)));
  find("#classes").replaceChildren(...allClasses().slice(0, MOST_CLASS_BUTTONS).map((name, at) => {
    const button = make("button", {}, make("bdi", {}, name), " ", make("kbd", {}, String(at + 1)));
    button.dataset.key = at + 1;
    return button;
  }));
}

async function fetchCard(row) {
  const holder = make("div");
  holder.innerHTML = await (await request(address(`card/${row.key}`))).text(); // escaped by the server
  return holder;
}

function present(shown, ...elements) {
  current = shown;
  find("#record").replaceChildren(...elements);
  find("#record").scrollTop = 0;
  find("#label").value = "";
  find("#label").placeholder = shown.members ? "Name this class (e)" : "Another class (e)";
  find("#skip").textContent = shown.members ? "One by one" : "Skip";
  for (const button of document.querySelectorAll("#actions :is([data-key=y], [data-key=x], [data-key=k])")) button.disabled = !shown.row && !shown.members;
  showTyped();
  showView("queue");
}

async function showRecord(row) {
  const card = await fetchCard(row);
  fillPreviews(card);
  const earlier = row.label ? [make("p", { className: "notice" }, `Your decision: ${wordFor(row.label)}. Choose again to change it.`)] : [];
  present({ row }, ...earlier, ...card.children);
}

async function showGroup(members, size) {
  const cards = await Promise.all(members.map(fetchCard));
  const tiles = members.map((row, at) => {
    const card = cards[at].querySelector(".card");
    const preview = make("button", { className: "preview", tabIndex: -1, onclick: () => view(cardView(card)) });
    preview.append(card.querySelector(".why")?.cloneNode(true) ?? "");
    const box = make("input", { type: "checkbox", checked: true, value: row.key, onchange: showTyped });
    return make("div", { className: "member" }, preview, make("label", { title: row.name }, box, " ", row.name));
  });
  const rest = size > members.length ? ` The other ${(size - members.length).toLocaleString("en")} follow.` : "";
  const about = `These ${members.length} ${state.noun}s are unlike the known classes and like each other. Untick any that do not belong, and name the rest.${rest}`;
  const keys = make("span", { className: "keys" }, " Arrows move, ", make("kbd", {}, "x"), " unticks and ", make("kbd", {}, "o"), " opens.");
  present({ members }, make("h2", {}, "A possible new class"), make("p", { className: "note" }, about, keys), make("div", { className: "members" }, ...tiles));
}

async function showNext() {
  returnTo = undefined;
  if (state.group?.length) await showGroup(state.group, state.groupSize);
  else if (state.next) await showRecord(state.next);
  else present({}, make("p", { className: "finding" }, `Every ${state.noun} has your decision.`));
}

const ticked = (isTicked) => [...document.querySelectorAll(".member input")].filter((box) => box.checked === isTicked).map((box) => box.value);

// What "y" would give: a typed label stands, then an earlier one, and then the model's answer.
function proposedLabel() {
  const { row } = current;
  return find("#label").value.trim() || (row ? row.label || (row.isNovel ? "" : row.answer) : "");
}

function showTyped() {
  if (state.mode === "search") return;
  const label = proposedLabel();
  const refusal = objection(label, state.novel);
  find("#remark").textContent = refusal || newClassRemark(label, allClasses());
  find("#confirm").textContent = current.members ? `Name these ${ticked(true).length}` : label ? `It is ${label}` : "Save";
  find("form [data-key=y]").disabled = !label || Boolean(refusal) || (Boolean(current.members) && !ticked(true).length);
}

const keyed = (keys, label = "") => Object.fromEntries(keys.map((key) => [key, label]));

async function decide(label) {
  const { row, members } = current;
  const keys = members ? ticked(true) : row ? [row.key] : [];
  if (!keys.length) return;
  if (members && ticked(false).length) await send("ungroup", keyed(ticked(false)));
  await send("decide", keyed(keys, label));
  find("#saved").textContent = `Saved as ${wordFor(label)}: ${row ? nameOf(row) : counted(keys.length, state.noun)}`;
  const list = returnTo;
  await showNext();
  if (list) await showList(list);
}

async function skip() {
  if (current.members) await send("ungroup", keyed(current.members.map((row) => row.key)));
  else if (current.row) await send("skip", keyed([current.row.key]));
  find("#saved").textContent = current.row && !current.row.label ? `Moved to the end: ${nameOf(current.row)}` : "";
  await showNext();
}

async function undo() {
  if (!state.canUndo) return;
  const row = await send("undo");
  find("#saved").textContent = `Taken back: ${row ? nameOf(row) : "the last step"}`;
  returnTo = undefined;
  await (row ? showRecord(row) : showNext());
}

async function teach() {
  if (!state.untaught) return;
  find("#taught").textContent = "Teaching the model…";
  try {
    find("#taught").textContent = await send("teach");
  } catch (error) {
    find("#taught").textContent = "";
    throw error;
  }
  await showNext();
}

function showView(name) {
  viewName = name;
  for (const button of document.querySelectorAll("[data-view]")) button.ariaCurrent = String(button.dataset.view === name);
  const shown = name === "history" || name === "all" ? "list" : name;
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== shown;
  if (name === "queue") Object.assign(find("#record"), { tabIndex: -1 }).focus({ preventScroll: true });
  if (name === "export") find("#export a").focus();
}

for (const link of document.querySelectorAll("[data-file]")) link.href = address(`export/${link.dataset.file}`);
find("#label").addEventListener("input", showTyped);
exclusively(() => loadState().then(showNext));

// Another tab may have judged the record that this one shows. It is never swapped for another,
// as the click that brought this tab forward would then judge a record that nobody has seen.
addEventListener("focus", async () => {
  if (!current || isBusy) return;
  const shown = current;
  await refreshQuietly();
  if (!shown.row) return;
  const now = await request(address(`row/${shown.row.key}`)).then((answer) => answer.json(), () => shown.row);
  if (current !== shown || isBusy || now.label === shown.row.label) return;
  shown.row.label = now.label;
  find("#saved").textContent = `Another tab saved this as ${wordFor(now.label)}. Skip it, or choose again.`;
});
