// Every page works without this file. It keeps figures fresh, keeps a draft, and stops a form from being sent twice.
"use strict";

const refreshTime = 2000;
const staleTime = 3 * refreshTime;
const pulse = document.getElementById("pulse");
const source = pulse?.dataset.source; // where the live parts come from, if not from this page's own address
let updated = Date.now();

function show(state, words) {
  if (!pulse) return;
  pulse.className = `state ${state}`;
  pulse.hidden = Boolean(source) && state === "live"; // most of such a page is not live
  if (pulse.textContent !== words) pulse.textContent = words;
}

// expire replaces whatever was true only when it was fetched.
function expire() {
  for (const element of document.querySelectorAll("[data-stale]:not(.stale)")) {
    element.textContent = element.dataset.stale;
    element.classList.add("stale");
  }
}

// A request may hang, and a tab may sleep, so age is judged by the clock.
function checkAge() {
  if (Date.now() - updated < staleTime) return;
  expire();
  if (!pulse?.matches(".late, .expired")) show("late", "not updating");
}

async function refresh() {
  const parts = [...document.querySelectorAll("[data-live]")];
  const selection = getSelection();
  const inUse = (part) => part.querySelector(":focus-visible") || (!selection.isCollapsed && part.contains(selection.anchorNode));
  if (parts.some(inUse)) {
    show("late", "paused while you select");
  } else if (!document.hidden) {
    try {
      const response = await fetch(source ?? location.href, { signal: AbortSignal.timeout(5 * refreshTime) });
      if (response.redirected && !source) return location.reload();
      if (response.redirected) throw new Error("you are signed out"); // a reload could lose a form
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      if (!response.ok) throw new Error(page.querySelector("[role=alert] strong")?.textContent ?? `the server answers ${response.status}`);
      if (!source && parts.some((part) => !page.getElementById(part.id))) return location.reload(); // the store has its first record
      for (const part of parts) {
        // A click is lost if its target is replaced while the button is down.
        if (!part.matches(":active")) part.replaceChildren(...page.getElementById(part.id).childNodes);
      }
      updated = Date.now();
      show("live", "live");
    } catch (error) {
      expire();
      show("expired", `not updating: ${error.message}`);
    }
  }
  setTimeout(refresh, refreshTime);
}

if (pulse) setTimeout(refresh, refreshTime);
setInterval(checkAge, refreshTime / 2);
document.addEventListener("visibilitychange", checkAge);

// Back fetches the editor again, with a new stamp. Old text under that stamp would undo what the game has done since,
// so the form forbids the browser to restore it, and a draft comes back here together with its own stamp.
const editor = document.getElementById("editor");
if (editor) {
  const { read, text } = editor.elements;
  const draft = JSON.parse(sessionStorage.getItem("draft"));
  if (draft?.action === editor.action && performance.getEntriesByType("navigation")[0]?.type === "back_forward") {
    read.value = draft.read;
    text.value = draft.text;
  }
  addEventListener("pagehide", () => {
    sessionStorage.setItem("draft", JSON.stringify({ action: editor.action, read: read.value, text: text.value }));
  });
}
if (document.getElementById("sign-in")) sessionStorage.removeItem("draft");

// A plan is confirmed with the options that it was made for, whatever has been typed over them since.
document.getElementById("options")?.addEventListener("input", () => {
  document.getElementById("confirm")?.setAttribute("disabled", "");
  document.getElementById("replan")?.removeAttribute("hidden");
});

// A handoff can take a while, and a second click would hide the outcome of the first.
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.target.querySelector("[aria-busy]")) event.preventDefault();
  else event.submitter?.setAttribute("aria-busy", "true");
});
const idle = () => document.querySelectorAll("[aria-busy]").forEach((button) => button.removeAttribute("aria-busy"));
addEventListener("pageshow", idle);
window.navigation?.addEventListener("navigateerror", idle);

// An outcome is announced once, not on each reload or in a copied link.
const address = new URL(location.href);
if (address.searchParams.has("done")) {
  address.searchParams.delete("done");
  address.searchParams.delete("proof");
  history.replaceState(null, "", address);
}
