// The log viewer: follows a growing log, fetches more lines and matches in place, and marks a line.
"use strict";

const MATCHES_AT_ONCE = 50;
const MOST_LINES = 5000;
const KEPT_LINES = 400;

const fetchNodes = async (address) => [...(await fetchHtml(address)).body.children];

// The address of some of a step's bytes: lines around `at`, and gaps for the rest.
const linesOf = (node, bytes) => `${node.closest(".steps").dataset.lines}?${new URLSearchParams(bytes)}`;

// Returns the nodes that took the gap's place; none if it is being filled already.
async function fill(gap, address) {
  if (gap.ariaBusy) return [];
  gap.ariaBusy = "true";
  try {
    const nodes = await fetchNodes(address);
    gap.replaceWith(...nodes);
    return nodes;
  } catch {
    document.getElementById("stale").hidden = false;
    return [];
  } finally {
    gap.ariaBusy = null;
  }
}

const fillLines = (gap, at) => fill(gap, linesOf(gap, { start: gap.dataset.start, end: gap.dataset.end, at }));

async function showLines(link) {
  const gap = link.parentElement;
  const upwards = link === gap.lastElementChild;
  const below = gap.nextElementSibling;
  const top = below?.getBoundingClientRect().top;
  const nodes = await fillLines(gap, upwards ? gap.dataset.end : gap.dataset.start);
  if (upwards && below) scrollBy(0, below.getBoundingClientRect().top - top);
  const rest = nodes.find((node) => node.matches(".gap"));
  const next = upwards ? rest?.lastElementChild : rest?.firstElementChild;
  (next ?? nodes[0]?.firstElementChild)?.focus({ preventScroll: true });
}

async function showUnread() {
  for (const gap of document.querySelectorAll("[open] > .lines > .gap[data-start]:only-child")) {
    await fillLines(gap, gap.dataset.start);
  }
}

// Brings a step's last line or gap up to the step's end, and leaves all above it as it is.
async function catchUp(lines) {
  const end = Number(lines.dataset.end);
  // What came before the worker reported the next step belongs to that one.
  while (lines.lastElementChild.dataset.start >= end) lines.lastElementChild.remove();
  const last = lines.lastElementChild;
  const { start } = last.dataset;
  if (!start || Number(last.dataset.end) === end) return;
  if (last.matches(".gap")) return morph(last, (await fetchNodes(linesOf(lines, { start, end })))[0]);
  const [again, ...more] = await fetchNodes(linesOf(lines, { start, end, at: start }));
  if (again.dataset.end !== last.dataset.end) morph(last.lastElementChild, again.lastElementChild);
  last.dataset.end = again.dataset.end;
  last.after(...more);
  if (more.at(-1)?.matches(".gap")) await fillLines(more.at(-1), end);
  await thin(lines);
}

// Folds the lines between the reader's place and the end into a gap, once they are many.
async function thin(lines) {
  if (lines.childElementCount < MOST_LINES) return;
  const nodes = [...lines.children].slice(0, -KEPT_LINES);
  const place = nodes.findLastIndex((node) => node.id === "focus" || inView(node));
  const surplus = nodes.slice(place < 0 ? 0 : place + KEPT_LINES);
  if (surplus.length < MOST_LINES / 2) return;
  const bytes = { start: surplus[0].dataset.start, end: surplus.at(-1).dataset.end };
  surplus[0].before(...(await fetchNodes(linesOf(lines, bytes))));
  for (const node of surplus) node.remove();
}

// The server searches for a moment at a time, so go on until there is a page of matches.
async function searchOn(found) {
  const list = document.getElementById("matches");
  const size = Number(document.querySelector(".steps").dataset.size);
  let gap;
  while (found < MATCHES_AT_ONCE && !((gap = list.lastElementChild).dataset.whole >= size)) {
    const before = gap.previousElementSibling;
    const nodes = await fill(gap, gap.dataset.matches);
    if (!nodes.length) return;
    // A log's last line is searched again once it has grown.
    if (before?.dataset.line && before.dataset.line === nodes[0].dataset.line) before.remove();
    found += nodes.length - 1;
  }
  if (!list.querySelector(".hit")) list.lastElementChild.textContent = "No line holds that.";
}

async function followLog() {
  for (const lines of document.querySelectorAll(".lines")) await catchUp(lines);
  await showUnread();
  if (document.querySelector("#matches > [data-whole]")) await searchOn(0);
}

function markLine(link) {
  document.getElementById("focus")?.removeAttribute("id");
  link.parentElement.id = "focus";
  const address = new URL(link.href);
  const words = new URLSearchParams(location.search).get("q");
  if (words) address.searchParams.set("q", words);
  history.replaceState(null, "", address);
}

// Only the steps are replaced, so that the list of matches stays as the reader has it.
async function showHit(link) {
  const address = new URL(link.href);
  address.searchParams.delete("q");
  const fresh = await fetchHtml(address).catch(() => location.assign(link.href));
  if (!fresh) return;
  document.querySelector(".steps").replaceWith(fresh.querySelector(".steps"));
  for (const hit of document.querySelectorAll(".hit")) hit.ariaCurrent = hit === link || null;
  history.pushState(null, "", link.href);
  document.querySelector("#focus > a")?.focus({ preventScroll: true });
  document.getElementById("hit")?.scrollIntoView();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest(".hit, .line > a, .lines > .gap > a, [data-matches] > a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.matches(".hit")) showHit(link);
  else if (link.matches(".line > a")) markLine(link);
  else if (link.closest(".lines")) showLines(link);
  else searchOn(0);
});

document.addEventListener("toggle", showUnread, { capture: true });

if (document.getElementById("matches")) searchOn(document.querySelectorAll(".hit").length);

// Links from comments and reports name a place in the log, but have no fragment.
if (!location.hash && /[?&](at|line)=/.test(location.search)) {
  document.getElementById("focus")?.scrollIntoView();
}
