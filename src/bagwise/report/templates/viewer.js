// One bag at full size: a picture to zoom, or the whole text.
const viewer = document.querySelector("dialog");
const stage = viewer.querySelector(".stage");
let zoom = 1;

// The point under the pointer, or else in the middle, stays where it is.
function setZoom(wanted, pointer) {
  const picture = stage.querySelector(".picture") ?? stage;
  const [frame, before] = [stage, picture].map((each) => each.getBoundingClientRect());
  const { x, y } = pointer ?? { x: frame.x + frame.width / 2, y: frame.y + frame.height / 2 };
  stage.style.setProperty("--zoom", (zoom = Math.min(Math.max(wanted, 1), 32)));
  const after = picture.getBoundingClientRect();
  const factor = after.width / before.width;
  stage.scrollBy(after.x + (x - before.x) * factor - x, after.y + (y - before.y) * factor - y);
}

// `press(key)` is called for the viewer's `buttons`, and for keys that it does not use itself.
function view({ title, facts = "", evidence, buttons = [], state = "", press, closed }) {
  Object.assign(viewer, { press, onclose: closed });
  viewer.querySelector(".verdict").replaceChildren(...[...buttons].map((button) => button.cloneNode(true)));
  viewer.dataset.state = state;
  viewer.querySelector("h3").textContent = title;
  viewer.querySelector("header .note").textContent = facts;
  stage.replaceChildren(...(evidence ? [evidence.cloneNode(true)] : []));
  viewer.querySelector(".overlay").checked = true;
  if (!viewer.open) viewer.showModal();
  setZoom(1);
  stage.scrollTo(0, 0);
  stage.focus();
}

const cardView = (card) => ({
  title: card.querySelector(".id").textContent,
  facts: card.querySelector(".facts").textContent,
  evidence: card.querySelector(".why"),
});

// Small views of the bags that a card names, from the templates under `root`.
function fillPreviews(root) {
  const templates = new Map([...root.querySelectorAll("template")].map((each) => [each.dataset.name, each.content]));
  for (const button of root.querySelectorAll(".preview[data-name]")) {
    const evidence = templates.get(button.dataset.name)?.querySelector(".why");
    fillPreview(button, button.dataset.name, evidence);
    button.disabled = !evidence;
    button.onclick = () => view({ title: button.dataset.name, evidence });
  }
}

function fillPreview(button, name, evidence) {
  if (evidence && !evidence.querySelector("table")) button.append(evidence.cloneNode(true));
  button.append(make("bdi", {}, name));
  button.title = name;
}

viewer.addEventListener("click", (event) => {
  const { target } = event;
  if (target === viewer || target.matches(".close")) viewer.close();
  else if (target.dataset.zoom) setZoom(zoom * target.dataset.zoom);
  else if (target.closest(".picture")) setZoom(zoom * 2, event);
  else if (target.dataset.key && !isRepeat(event)) viewer.press?.(target.dataset.key);
});
viewer.addEventListener("keydown", (event) => {
  event.stopPropagation();
  if (!isShortcut(event)) return;
  if (["+", "=", "-"].includes(event.key)) setZoom(event.key === "-" ? zoom / 2 : zoom * 2);
  else if (!isRepeat(event)) viewer.press?.(event.key);
});
