const element = (selector) => document.querySelector(selector);
let paused = false;

async function showState(reply) {
  const state = await reply.json();
  paused = state.paused;
  element("h1").textContent = state.name;
  element("#activity").textContent = paused ? "Paused between poses" : state.activity;
  element("#count").textContent = state.total ? `${state.done} of ${state.total} frames` : "";
  element("button").textContent = paused ? "Continue" : "Pause";
  element("button").disabled = false;
  if (state.total) element("progress").value = state.done / state.total;
}

async function refresh() {
  try {
    await showState(await fetch("state"));
    const frame = await (await fetch("frame.jpg")).blob();
    if (frame.size) {
      URL.revokeObjectURL(element("img").src);
      element("img").src = URL.createObjectURL(frame);
    }
  } catch {
    element("#activity").textContent = "The capture has ended. Its result is on the terminal.";
    element("button").disabled = true;
  }
  setTimeout(refresh, 150);
}

element("button").onclick = () => fetch(paused ? "continue" : "pause", { method: "POST" }).then(showState, console.warn);
refresh();
