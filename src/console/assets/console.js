// Keeps pages fresh, and adds keys. The server makes all markup, and every page works without this script.

const FOLLOW_MS = 1000;
const TYPING_MS = 150;
const MOST_RECORDS = 500;
const FOCUSABLE = "a[href], button, summary";

const pause = (/** @type {number} */ ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * The element with this id on another page, or null if the page cannot be had now.
 * @param {string} address
 * @param {string} id
 */
async function fetchPart(address, id) {
  let part = null;
  try {
    const response = await fetch(address);
    // The session has ended.
    if (response.redirected) location.reload();
    part = new DOMParser().parseFromString(await response.text(), "text/html").getElementById(id);
  } catch {
    // The node is out of reach, and the banner says so.
  }
  document.getElementById("stale")?.toggleAttribute("hidden", part !== null);
  return part;
}

/**
 * Runs `step` again and again, one at a time, but not while nobody looks.
 * @param {number} ms
 * @param {() => Promise<void>} step
 */
async function repeat(ms, step) {
  for (;;) {
    await pause(ms);
    if (!document.hidden && !String(getSelection())) await step();
  }
}

/** @param {HTMLElement} live */
async function refresh(live) {
  const search = location.search;
  const fresh = await fetchPart(location.href, live.id);
  if (!fresh || search !== location.search || fresh.innerHTML === live.innerHTML) return;
  const focused = [...live.querySelectorAll(FOCUSABLE)].findIndex((each) => each === document.activeElement);
  live.replaceChildren(...fresh.childNodes);
  const successor = live.querySelectorAll(FOCUSABLE)[focused];
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}

/** @param {HTMLElement} records */
async function follow(records) {
  // A message that is being read stays where it is.
  if (records.querySelector("details[open]")) return;
  const fresh = await fetchPart(records.dataset.follow ?? "", records.id);
  if (!fresh) return;
  records.dataset.follow = fresh.dataset.follow;
  records.prepend(...fresh.childNodes);
  [...records.children].slice(MOST_RECORDS).forEach((oldest) => oldest.remove());
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement} live
 */
function searchWhileTyping(form, live) {
  let timer = 0;
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = window.setTimeout(() => {
      const address = new URL(location.pathname, location.href);
      new FormData(form).forEach((value, name) => value && address.searchParams.set(name, String(value)));
      history.replaceState(null, "", address);
      refresh(live);
    }, TYPING_MS);
  });
}

/** @param {number} step */
function moveThroughRows(step) {
  const rows = [...document.querySelectorAll("tbody tr:has(a), #records summary")];
  const row = rows[rows.findIndex((each) => each.contains(document.activeElement)) + step];
  const target = row?.querySelector("a") ?? row;
  if (target instanceof HTMLElement) target.focus();
}

let previousKey = "";
addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (!(target instanceof HTMLElement) || event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("input, textarea, select")) {
    if (key === "Escape") {
      event.preventDefault();
      target.blur();
    }
    return;
  }
  const section = previousKey === "g" && document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  const search = document.querySelector("input[type=search]");
  previousKey = key;
  if (section instanceof HTMLElement) {
    section.click();
  } else if (key === "/" && search instanceof HTMLInputElement) {
    event.preventDefault();
    search.focus();
    search.select();
  } else if (key === "j" || key === "k") {
    moveThroughRows(key === "j" ? 1 : -1);
  }
});

// A second click must not send a message, or shift offsets, twice.
addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  if (form.ariaBusy) event.preventDefault();
  form.ariaBusy = "true";
});
addEventListener("pageshow", () => [...document.forms].forEach((form) => (form.ariaBusy = null)));

const live = document.getElementById("live");
const records = document.getElementById("records");
const instant = document.querySelector("form[data-instant]");
if (live && Number(live.dataset.seconds)) repeat(Number(live.dataset.seconds) * 1000, () => refresh(live));
if (live && instant instanceof HTMLFormElement) searchWhileTyping(instant, live);
if (records?.dataset.follow) repeat(FOLLOW_MS, () => follow(records));
