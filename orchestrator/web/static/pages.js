// What every page may use: live updates, forms, filters, copy buttons, and keys for charts.
"use strict";

const main = document.querySelector("main");

async function fetchHtml(address) {
  const response = await fetch(address);
  if (!response.ok) throw new Error(`${address} answered ${response.status}`);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// Makes `old` look like `fresh` in place, so that focus, selection and scrolling survive.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (old.matches(".lines")) {
    // A log only grows, so the lines that the reader has stay. log.js fetches the rest.
    const [start, freshStart] = [old, fresh].map((lines) => lines.firstElementChild.dataset.start);
    morphAttributes(old, fresh);
    if (!start || start !== freshStart) old.replaceChildren(...fresh.children);
  } else if (!old.matches("[data-keep], .copy, [name=once]")) {
    morphAttributes(old, fresh);
    morphChildren(old, fresh);
  }
}

function morphAttributes(old, fresh) {
  // A fold is the reader's to open and close, once the server has opened it.
  if (fresh.hasAttribute("data-opened") && !old.hasAttribute("data-opened")) old.open = true;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

// A button or a chosen option must never turn into another while someone is about to use it.
const identity = (node) =>
  node.name === "once"
    ? "once"
    : [node.nodeName, ...["id", "action", "value"].map((name) => node.getAttribute?.(name))].join(" ");

function morphChildren(old, fresh) {
  const unmatched = Map.groupBy([...old.childNodes], identity);
  const pairs = [...fresh.childNodes].map((node) => [unmatched.get(identity(node))?.shift(), node]);
  for (const node of [...unmatched.values()].flat()) node.remove();
  let place = old.firstChild;
  for (const [kept, node] of pairs) {
    // Moving an element loses its focus, so the blank text between elements moves instead.
    while (kept && place !== kept && place?.nodeType === Node.TEXT_NODE) {
      const text = place;
      place = place.nextSibling;
      text.remove();
    }
    if (kept && kept === place) place = place.nextSibling;
    else old.insertBefore(kept ?? node, place);
    if (kept) morph(kept, node);
  }
}

function inView(element) {
  const box = element?.getBoundingClientRect();
  return box?.bottom > 0 && box.top < innerHeight;
}

async function refresh() {
  const fresh = await fetchHtml(main.dataset.address || location.pathname + location.search);
  const page = document.documentElement;
  const atEnd = scrollY > 0 && scrollY + innerHeight > page.scrollHeight - 80;
  const following = atEnd && main.querySelector(".steps") && !inView(document.getElementById("focus"));
  const top = scrollY;
  document.title = fresh.title;
  morph(main, fresh.querySelector("main"));
  showCopyButtons();
  await followLog(); // From log.js.
  if (following && (scrollY >= top || scrollY + innerHeight > page.scrollHeight - 80)) scrollTo(0, page.scrollHeight);
}

async function stayFresh() {
  let spent = 0;
  while (Number(main.dataset.refresh)) {
    // A slow server is asked less often.
    const pause = Math.max(1000 * main.dataset.refresh, Math.min(5 * spent, 15000));
    await new Promise((wake) => setTimeout(wake, pause));
    if (document.hidden) continue;
    const start = performance.now();
    const worked = await refresh().then(() => true, () => false);
    document.getElementById("stale").hidden = worked;
    spent = performance.now() - start;
  }
}

function showCopyButtons() {
  for (const button of document.querySelectorAll(".copy")) button.hidden = !navigator.clipboard;
}

document.addEventListener("click", async ({ target }) => {
  if (!target.matches(".copy")) return;
  await navigator.clipboard.writeText(target.previousElementSibling.textContent);
  target.textContent = "Copied";
  setTimeout(() => (target.textContent = "Copy"), 1500);
});

// A choice in a filter applies at once, but not while the arrow keys pass over the options.
let byKeyboard = false;
document.addEventListener("keydown", () => (byKeyboard = true));
document.addEventListener("pointerdown", () => (byKeyboard = false));
document.addEventListener("change", ({ target }) => {
  if (target.matches(".filter select") && !byKeyboard) target.form.submit();
});

// The server would refuse a second click, since the first has changed what the reader saw.
let sent = {};
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (sent.form === event.target && event.timeStamp - sent.time < 2000) event.preventDefault();
  else sent = { form: event.target, time: event.timeStamp };
});

// After Back, a filter shows what is in force, and a form makes a new request.
addEventListener("pageshow", () => {
  sent = {};
  for (const form of document.querySelectorAll(".filter")) form.reset();
  for (const field of document.getElementsByName("once")) field.value = crypto.getRandomValues(new Uint32Array(4));
});

// A chart is one stop for Tab, however many points it has.
for (const plot of document.querySelectorAll(".plot")) {
  const points = [...plot.querySelectorAll("a")];
  const stopAt = (chosen) => points.forEach((point) => (point.tabIndex = point === chosen ? 0 : -1));
  stopAt(points.at(-1));
  plot.addEventListener("keydown", (event) => {
    const at = points.indexOf(event.target);
    const next = points[{ ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: points.length - 1 }[event.key]];
    if (!next || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    stopAt(next);
    next.focus();
  });
}

showCopyButtons();
stayFresh();
