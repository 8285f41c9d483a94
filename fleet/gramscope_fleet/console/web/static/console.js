// The server draws every page. This keeps their live regions fresh, and sends forms in place.

const PATIENCE_MS = 10000;
const drawn = new WeakMap(); // Each live region's HTML as the server sent it.
const edited = new WeakSet();
let refreshes = 0;

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function adopt(root) {
  for (const region of [root, ...root.querySelectorAll("[data-live]")]) {
    drawn.set(region, region.outerHTML);
  }
  for (const box of root.querySelectorAll("[data-remember]")) {
    box.value = localStorage.getItem(box.name) ?? "";
  }
}

const isInUse = (region) =>
  edited.has(region) || region.querySelector("input:not([type=checkbox]):focus, select:focus");

// What someone is filling in is left alone, unless they have just sent it.
async function refresh({ afterSending = false } = {}) {
  const turn = ++refreshes;
  const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (turn !== refreshes && !afterSending) return;
  for (const region of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(region.id);
    if (!fresh || !region.isConnected) continue;
    if (!afterSending && (fresh.outerHTML === drawn.get(region) || isInUse(region))) continue;
    adopt(fresh);
    if (region.open) fresh.open = true;
    region.replaceWith(fresh);
  }
}

async function keepFresh(seconds) {
  const banner = document.getElementById("unreachable");
  for (;;) {
    await pause(1000 * seconds);
    if (document.hidden) continue;
    banner.hidden = await refresh().then(() => true, () => false);
  }
}

async function send(address, body, answerId, doing = "") {
  const say = (text, failed = false) => {
    const answer = document.getElementById(answerId);
    if (!answer) return failed && alert(text);
    answer.textContent = text;
    answer.classList.toggle("failed", failed);
    if (failed) answer.scrollIntoView({ block: "nearest" });
  };
  say(doing);
  let response;
  try {
    response = await fetch(address, { method: "POST", body, redirect: "manual" });
  } catch {
    say("The console didn't answer. Reload the page to see whether it acted.", true);
    return false;
  }
  const done = response.ok || response.type === "opaqueredirect";
  say(await response.text(), !done);
  if (done) await refresh({ afterSending: true }).catch(() => {});
  return done;
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (!form.matches("[data-send]")) return;
  event.preventDefault();
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  const filled = [...new FormData(form, submitter)].filter(([, value]) => value !== "");
  // Boxes that belong to another button are no part of this decision.
  const folded = [...form.querySelectorAll("details")].filter((part) =>
    part.querySelector("button") ? !part.contains(submitter) : !part.open,
  );
  const wanted = ([name]) => !folded.some((part) => part.querySelector(`input[name="${name}"]`));
  const body = new URLSearchParams(filled.filter(wanted));
  // A second tap must not act twice, but a scanner's next slide must never be dropped.
  const once = form.id !== "start" && submitter;
  if (once) once.disabled = true;
  const sent = send(form.getAttribute("action"), body, form.dataset.answer);
  form.dispatchEvent(new CustomEvent("sent", { detail: sent }));
  await sent;
  if (once) once.disabled = false;
});

export function markEdited(element) {
  for (let at = element; (at = at?.closest("[data-live]")); at = at.parentElement) edited.add(at);
}

document.addEventListener("input", ({ target }) => {
  markEdited(target);
  markEdited(target.form);
  if (target.matches("[data-remember]")) localStorage.setItem(target.name, target.value);
});

document.addEventListener("change", async ({ target }) => {
  const { submit, shows, upload } = target.dataset;
  if (submit !== undefined) target.form.requestSubmit();
  if (shows) document.getElementById(shows).toggleAttribute("hidden", !target.checked);
  if (upload && target.files.length) {
    await send(upload, target.files[0], "answer", "Checking the model…");
    target.value = "";
  }
});

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-print]")) print();
  if (target.matches("form summary")) markEdited(target);
});

// Enter presses the button of the section that it is typed in.
document.addEventListener("keydown", (event) => {
  const button = event.target.closest("details")?.querySelector("button");
  if (event.key === "Enter" && event.target.matches("input:not([list])") && button) {
    event.preventDefault();
    button.click();
  }
});

adopt(document.body);
const seconds = Number(document.querySelector("main").dataset.refreshS);
if (seconds) keepFresh(seconds);
