// The log viewer: fetches more lines and matches in place, and links to lines.
"use strict";

const MATCHES_AT_ONCE = 50;
const MOST_LINES = 5000;

// Returns the nodes that took the gap's place; none if it is being filled already.
async function fill(gap, address) {
  if (gap.ariaBusy) return [];
  gap.ariaBusy = "true";
  try {
    const nodes = [...(await fetchHtml(address)).body.children];
    gap.replaceWith(...nodes);
    return nodes;
  } catch {
    document.getElementById("stale").hidden = false;
    return [];
  } finally {
    gap.ariaBusy = null;
  }
}

async function showLines(link) {
  const gap = link.parentElement;
  const upwards = link === gap.lastElementChild;
  const below = gap.nextElementSibling;
  const top = below?.getBoundingClientRect().top;
  const nodes = await fill(gap, `${gap.dataset.lines}&at=${link.dataset.at}`);
  if (upwards && below) scrollBy(0, below.getBoundingClientRect().top - top);
  const rest = nodes.find((node) => node.matches(".gap"));
  (upwards ? rest?.lastElementChild : rest?.firstElementChild)?.focus({ preventScroll: true });
}

// The server searches for a moment at a time, so go on until there is a page of matches.
async function searchOn(found) {
  let gap;
  while (found < MATCHES_AT_ONCE && (gap = document.querySelector("[data-matches]"))) {
    const nodes = await fill(gap, gap.dataset.matches);
    if (!nodes.length) return;
    found += nodes.length - 1;
  }
  const matches = document.getElementById("matches");
  if (!matches.querySelector(".hit")) matches.textContent = "No line holds that.";
}

// Brings a step's lines up to date. A log only grows, so those that the reader has fetched stay.
async function updateLines(old, fresh) {
  const gap = fresh.querySelector("[data-lines]:last-child");
  const last = [...old.querySelectorAll(".line")].at(-1);
  const inGap = gap && last && Number(last.dataset.start) >= Number(gap.firstElementChild.dataset.at);
  if (!inGap) {
    extendLines(old, [...fresh.children]);
  } else if (last === old.lastElementChild && old.dataset.reached !== gap.dataset.lines) {
    // The reader is at the end of a step whose end the fresh page leaves out.
    const tail = await fetchHtml(`${gap.dataset.lines}&at=${gap.lastElementChild.dataset.at}`);
    old.dataset.reached = gap.dataset.lines;
    extendLines(old, [...tail.body.children]);
  }
}

function extendLines(old, fresh) {
  const first = fresh.findIndex((node) => node.matches(".line"));
  const start = fresh[first]?.dataset.start;
  const joint = [...old.children].findIndex((node) => start && node.dataset.start === start);
  if (joint < 0 || old.childElementCount > MOST_LINES) {
    old.replaceChildren(...fresh);
    return;
  }
  const shown = [...old.children].slice(joint);
  for (const node of fresh.slice(first)) {
    const kept = shown.shift();
    if (!kept) old.append(node);
    else if (kept.matches(".gap") || kept.textContent !== node.textContent) kept.replaceWith(node);
  }
  for (const node of shown) node.remove();
}

function markLine(link) {
  document.getElementById("focus")?.removeAttribute("id");
  link.parentElement.id = "focus";
  history.replaceState(null, "", link.href);
}

document.addEventListener("click", (event) => {
  const link = event.target.closest(".line > a, [data-lines] > a, [data-matches] > a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.matches(".line > a")) markLine(link);
  else if (link.dataset.at) showLines(link);
  else searchOn(0);
});

document.addEventListener(
  "toggle",
  ({ target }) => {
    const unread = target.open && target.querySelector(".lines > [data-lines]:only-child");
    if (unread) fill(unread, `${unread.dataset.lines}&at=${unread.firstElementChild.dataset.at}`);
  },
  { capture: true },
);

if (document.getElementById("matches")) searchOn(document.querySelectorAll(".hit").length);

// Links from comments and reports name a place in the log, but have no fragment.
if (!location.hash && /[?&](at|line)=/.test(location.search)) {
  document.getElementById("focus")?.scrollIntoView();
}
