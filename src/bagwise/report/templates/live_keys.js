// Every step has a key, and each button does what its key does.
const VIEW_KEYS = { r: "queue", Escape: "queue", h: "history", "/": "all", s: "export" };
const STEPS = { ArrowDown: 1, ArrowRight: 1, j: 1, ArrowUp: -1, ArrowLeft: -1 };

async function goToView(name) {
  if (name === "export") showView(name);
  else if (name === "queue") await (viewName === "queue" && !returnTo ? undefined : loadState().then(showNext));
  else {
    resetList();
    await showList(name);
  }
}

function moveFocus(selector, step) {
  const all = [...document.querySelectorAll(selector)];
  const at = all.findIndex((each) => each.closest("li, .member").contains(document.activeElement));
  all[at < 0 ? 0 : at + step]?.focus();
}

// Return what a key does in the present view, if anything.
function actionOf(key) {
  const item = document.activeElement.closest("#list li");
  const member = document.activeElement.closest(".member");
  const exclusive = (work) => () => exclusively(work);
  if (Object.hasOwn(VIEW_KEYS, key)) return exclusive(() => goToView(VIEW_KEYS[key]));
  if (key === "u") return exclusive(undo);
  if (key === "t" && state.mode === "model") return exclusive(teach);
  if (viewName !== "queue") {
    const verdict = { y: "hit", x: "rejected", c: "" }[key];
    if (item && verdict !== undefined && (state.mode === "search" || !verdict)) return () => item.relabel(verdict);
    if (item && key === "e") return () => item.lastChild.focus();
    return (STEPS[key] || key === "k") && (() => moveFocus("#list li .link", STEPS[key] ?? -1));
  }
  if (key === "k") return exclusive(skip);
  if (key === "o") return () => (current.row ? view({ ...cardView(find("#record .card")), press }) : member?.firstChild.click());
  if (state.mode === "search") return (key === "y" || key === "x") && exclusive(() => decide(key === "y" ? "hit" : "rejected"));
  if (key === "e" || (key === "y" && find("form [data-key=y]").disabled)) return () => find("#label").focus();
  if (key === "y") return exclusive(() => decide(proposedLabel()));
  if (/^[1-9]$/.test(key) && allClasses()[key - 1]) return exclusive(() => decide(allClasses()[key - 1]));
  if (key === "x" && member) return () => member.querySelector("input").click();
  return current.members && STEPS[key] && (() => moveFocus(".member input", STEPS[key]));
}

// A key in the viewer that judges the record also closes it.
function press(key) {
  if (!/^[yxku1-9]$/.test(key)) return;
  viewer.close();
  (actionOf(key) || (() => {}))();
}

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (!current || !isShortcut(event)) return;
  if (target.matches("input:not([type=checkbox]), select")) {
    if (key !== "Escape" && !(key === "Enter" && target.closest("#list"))) return;
    event.preventDefault();
    const leave = () => (target.closest("li")?.firstChild ?? find(viewName === "queue" ? "#record" : "#list li .link") ?? find("nav button")).focus();
    if (target.matches("#query")) clearTimeout(typing), reloadList().then(leave);
    else leave();
    return;
  }
  const action = actionOf(key);
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || STEPS[key]) action();
});

addEventListener("click", (event) => {
  const button = event.target.closest("[data-key], [data-view]");
  if (!current || event.target.closest("dialog")) return;
  if (event.target.closest("#record > .card > .why .picture")) actionOf("o")();
  if (!button) return;
  event.preventDefault();
  if (button.dataset.view) exclusively(() => goToView(button.dataset.view));
  else if (!isRepeat(event)) (actionOf(button.dataset.key) || (() => {}))();
});
addEventListener("submit", (event) => event.preventDefault());
