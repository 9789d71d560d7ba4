// What every page may use: live updates, copy buttons, and filters that apply at once.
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
    extendLines(old, fresh);
  } else if (!old.matches("[data-keep], .copy")) {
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

// A button must never turn into another under the pointer, so a form is known by its action.
const identity = (node) =>
  `${node.nodeName} ${node.getAttribute?.("id")} ${node.getAttribute?.("action")}`;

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

// A log only grows, so lines that the reader has fetched stay, up to a bound.
function extendLines(old, fresh) {
  const first = fresh.querySelector(".line");
  if (!first && old.querySelector(".line")) return;
  const joint = first && old.querySelector(`.line[data-start="${first.dataset.start}"]`);
  if (!joint || old.childElementCount > 5000) {
    old.replaceChildren(...fresh.children);
    return;
  }
  let kept = joint;
  for (const line of [...fresh.children].slice([...fresh.children].indexOf(first))) {
    if (!kept) {
      old.append(line);
      continue;
    }
    const next = kept.nextElementSibling;
    if (kept.textContent !== line.textContent) kept.replaceWith(line);
    kept = next;
  }
  while (kept) {
    const next = kept.nextElementSibling;
    kept.remove();
    kept = next;
  }
}

async function refresh() {
  const fresh = await fetchHtml(location.pathname + location.search);
  const page = document.documentElement;
  const following = scrollY > 0 && scrollY + innerHeight > page.scrollHeight - 80;
  document.title = fresh.title;
  morph(main, fresh.querySelector("main"));
  showCopyButtons();
  if (following && main.querySelector(".steps")) scrollTo(0, page.scrollHeight);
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

document.addEventListener("change", ({ target }) => {
  if (target.matches("form[data-auto] select")) target.form.submit();
});

showCopyButtons();
stayFresh();
