// Every page works without this file. It keeps figures fresh, and stops a form from being sent twice.
"use strict";

const refreshTime = 2000;

async function refresh() {
  const live = document.getElementById("live");
  const pulse = document.getElementById("pulse");
  const show = (state, words) => {
    pulse.className = `state ${state}`;
    if (pulse.textContent !== words) pulse.textContent = words;
  };
  const selection = getSelection();
  if (live.querySelector(":focus-visible") || (!selection.isCollapsed && live.contains(selection.anchorNode))) {
    show("late", "paused while you select");
  } else if (!document.hidden) {
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(5 * refreshTime) });
      if (response.redirected) return location.reload(); // signed out
      if (!response.ok) throw new Error(`the server answers ${response.status}`);
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      live.replaceChildren(...page.getElementById("live").childNodes);
      show("live", "live");
    } catch (error) {
      show("expired", `not updating: ${error.message}`);
    }
  }
  setTimeout(refresh, refreshTime);
}

if (document.getElementById("live")) setTimeout(refresh, refreshTime);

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
  history.replaceState(null, "", address);
}
