// Every page works without this file. It adds local times, live activity, a copy button, keyboard shortcuts,
// a guard against double clicks, and resuming a session from the sign-in page.
"use strict";

const language = document.documentElement.lang;
const TIME_UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];
const SUBMIT_GUARD_MS = 5000;
const POLL_DELAY_MS = 1000;

function showLocalTimes() {
  const relativeFormat = new Intl.RelativeTimeFormat(language, { numeric: "auto" });
  for (const element of document.querySelectorAll("time")) {
    const time = new Date(element.dateTime);
    const seconds = (time - Date.now()) / 1000;
    const [unit, unitSeconds] = TIME_UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? ["second", Infinity];
    element.title = time.toLocaleString(language);
    element.textContent = Math.abs(seconds) < 7 * 86400
      ? relativeFormat.format(Math.trunc(seconds / unitSeconds), unit)
      : time.toLocaleDateString(language, { dateStyle: "medium" });
  }
}

async function refreshActivity(current) {
  const page = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
  const updated = page.getElementById("activity");
  if (!updated) return location.reload(); // signed out, or the store was deleted
  const focusedHref = current.contains(document.activeElement) && document.activeElement.href;
  current.replaceWith(updated);
  [...updated.querySelectorAll("a")].find((link) => link.href === focusedHref)?.focus();
}

// Each poll returns immediately, so open tabs hold none of the browser's connections. A hidden tab does not poll.
async function pollActivity() {
  for (let current; (current = document.querySelector("[data-poll-url]")); ) {
    if (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
    try {
      const revision = await (await fetch(current.dataset.pollUrl)).text();
      if (revision !== current.dataset.revision) await refreshActivity(current);
      showLocalTimes();
    } catch {
      // The server is unreachable. The next iteration retries.
    }
    await new Promise((resolve) => setTimeout(resolve, POLL_DELAY_MS));
  }
}

function closePopovers(clickedElement) {
  for (const popover of document.querySelectorAll(".popover[open]")) {
    if (popover.contains(clickedElement)) continue;
    if (popover.contains(document.activeElement)) popover.querySelector("summary").focus();
    popover.open = false;
  }
}

document.addEventListener("click", (event) => {
  closePopovers(event.target);
  if (event.target.matches("[data-back]")) history.back();
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") closePopovers(null);
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form?.requestSubmit();
  if (event.key === "/" && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    document.querySelector("[type=search]")?.focus();
  }
});

document.addEventListener("submit", ({ target: form }) => {
  const offset = form.querySelector("[data-offset]");
  if (offset) offset.value = new Date(form.elements.time.value || Date.now()).getTimezoneOffset();
});

// The server also ignores a duplicate. The guard times out, because no event reports a cancelled navigation.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (form.ariaBusy) return event.preventDefault();
  form.ariaBusy = "true";
  setTimeout(() => (form.ariaBusy = null), SUBMIT_GUARD_MS);
});

// A page from the back/forward cache has used nonces, but submitting it again is deliberate.
window.addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  for (const nonce of document.querySelectorAll("[name=nonce]")) {
    nonce.value = crypto.getRandomValues(new Uint32Array(6)).join("-");
    nonce.form.ariaBusy = null;
  }
});

// An editor from that cache may have saved already. The server then redirects its URL to a new editor.
window.addEventListener("pageshow", async ({ persisted }) => {
  if (!persisted || !new URLSearchParams(location.search).has("editor")) return;
  const { redirected, url } = await fetch(location.href, { method: "HEAD" });
  if (redirected && new URL(url).pathname === location.pathname) location.replace(url);
});

function initCopyButton(button) {
  history.replaceState(null, ""); // so that reloading does not show the token again
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(document.getElementById(button.dataset.copy).textContent);
    button.textContent = button.dataset.copied;
  });
}

// A session's URL contains part of its secret. Unlike a cookie, local storage is not shared with other ports.
async function resumeSession(form) {
  const root = localStorage.getItem("root");
  if (root && (await fetch(root, { method: "HEAD", redirect: "manual" })).ok) {
    location.replace(root + form.elements.next.value);
  }
}

showLocalTimes();
document.querySelectorAll("[data-copy]").forEach(initCopyButton);
document.querySelectorAll("[data-resume]").forEach(resumeSession);
document.querySelectorAll("[data-root]").forEach((nav) => localStorage.setItem("root", nav.dataset.root));
pollActivity();
