// The page asks for the next picture only when it has drawn the last, so a slow viewer just sees fewer.

import { colourOf, drawFrame, drawThumbnail } from "./draw.js";

const STATE_INTERVAL_MS = 500;
const PICTURE_INTERVAL_MS = 50;
const LINGER_MS = 4000; // a false match often flickers: keep its row long enough to be clicked
const MAX_ROWS = 48;
const SILENT_S = 3;
const STAGE_COLOURS = { wait: "#6b7480", decode: "#4fd1ff", detect: "#ffd23f", track: "#7dec7d", publish: "#ff7ac6" };

const $ = (selector, within = document) => within.querySelector(selector);
const copyOf = (template) => $(template).content.firstElementChild.cloneNode(true);
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

const cards = new Map();
let objects = [];
let thresholdMovedAt = -Infinity;
let toastTimer;

async function call(path, method = "GET", body = undefined) {
  const response = await fetch(path, { method, body: JSON.stringify(body), signal: AbortSignal.timeout(15000) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function element(tag, text, colour) {
  const made = document.createElement(tag);
  made.textContent = text;
  if (colour) made.style.setProperty("--colour", colour);
  return made;
}

function toast(text, undo) {
  $("#toast span").textContent = text;
  $("#toast button").hidden = !undo;
  $("#toast button").onclick = undo;
  $("#toast").hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").hidden = true), 10000);
}

const complain = (error) => toast(error.message);

function saveNegative(name, picture, track) {
  call("negatives", "POST", { picture, track }).then(({ number }) => {
    const undo = () => call(`negatives/${number}`, "DELETE").then(() => toast("Removed again."), complain);
    toast(`Saved as not "${name}". The next learn of this model will use it.`, undo);
  }, complain);
}

function describe(found) {
  const place = "x_mm" in found
    ? `${found.x_mm.toFixed(1)}, ${found.y_mm.toFixed(1)} mm · ${found.angle_deg.toFixed(1)}°`
    : `roll ${Math.round(found.roll_deg)}°`;
  return `${found.score.toFixed(2)} · ${place}`;
}

class Card {
  constructor(number) {
    this.number = number;
    this.rows = new Map();
    this.root = $("#cameras").appendChild(copyOf("#camera-template"));
    $(".stage-bar", this.root).append(...Object.values(STAGE_COLOURS).map((colour) => element("span", "", colour)));
    this.followPictures();
  }

  showFigures(camera) {
    const set = (selector, text) => ($(selector, this.root).textContent = text);
    set("h2", camera.name);
    set(".source", camera.source === camera.name ? "" : camera.source);
    set(".rate", camera.rate_hz.toFixed(camera.rate_hz < 10 ? 1 : 0));
    set(".latency", camera.latency_ms.toFixed(1));
    set(".dropped", camera.dropped.toLocaleString("en"));
    set(".silent", `No frame for ${Math.round(camera.silent_s)} s`);
    $(".silent", this.root).hidden = camera.silent_s < SILENT_S;
    $("canvas", this.root).ariaLabel = `Camera ${camera.name}`;
    const stages = Object.entries(camera.stages_ms);
    const total = stages.reduce((sum, [, ms]) => sum + ms, 0);
    stages.forEach(([, ms], index) => ($(".stage-bar", this.root).children[index].style.flexGrow = (100 * ms) / total));
    $(".stages", this.root).replaceChildren(
      ...stages.map(([name, ms]) => element("li", `${name} ${ms.toFixed(1)} ms`, STAGE_COLOURS[name])),
    );
  }

  async followPictures() {
    while (this.root.isConnected) {
      const rested = pause(PICTURE_INTERVAL_MS);
      // A failure shows in the header, once the state cannot be fetched either.
      const message = document.hidden ? null : await call(`cameras/${this.number}`).catch(() => null);
      if (message) await this.showPicture(message);
      await (message ? rested : pause(STATE_INTERVAL_MS));
    }
  }

  async showPicture(message) {
    const bytes = Uint8Array.from(atob(message.jpeg), (letter) => letter.charCodeAt(0));
    const bitmap = await createImageBitmap(new Blob([bytes], { type: "image/jpeg" }));
    drawFrame($("canvas", this.root), bitmap, message, objects, $("#show-lines").checked);
    const now = performance.now();
    for (const found of message.detections) this.showMatch(found, message, bitmap, now);
    bitmap.close();
    const pointedAt = $(".matches", this.root).matches(":hover"); // rows must not slide under the pointer
    for (const [track, row] of this.rows) {
      row.classList.toggle("gone", row.seenAt < now);
      if (row.seenAt < now && (this.rows.size > MAX_ROWS || (now - row.seenAt > LINGER_MS && !pointedAt))) {
        row.remove();
        this.rows.delete(track);
      }
    }
  }

  showMatch(found, message, bitmap, now) {
    if (!this.rows.has(found.track)) {
      this.rows.set(found.track, $(".matches", this.root).appendChild(copyOf("#match-template")));
    }
    const row = this.rows.get(found.track);
    const { picture } = message;
    row.seenAt = now;
    row.style.setProperty("--colour", colourOf(objects.indexOf(found.name)));
    $("strong", row).textContent = `${found.name} #${found.track}`;
    $("small", row).textContent = describe(found);
    $("button", row).onclick = () => saveNegative(found.name, picture, found.track);
    drawThumbnail($("canvas", row), bitmap, message, found.box);
  }
}

function showThreshold(value) {
  $("#threshold").value = value;
  $("#threshold-value").textContent = value.toFixed(2);
}

function showState(state) {
  objects = state.objects;
  $("#model").textContent = `${state.model}: ${objects.join(", ")}${state.reloads ? ` · reloaded ${state.reloads}×` : ""}`;
  if (performance.now() - thresholdMovedAt > 2000) showThreshold(state.threshold);
  const rejected = state.rejected ? [`Messages rejected: ${state.rejected}. The last, from ${state.last_rejection}`] : [];
  $("#problems").replaceChildren(...[...state.problems, ...rejected].map((text) => element("li", text)));
  $("#waiting").textContent = `Waiting for the first frame from ${state.sources.join(", ")}`;
  $("#waiting").hidden = state.cameras.length > 0;
  keepCards(state.cameras.map((camera) => camera.number));
  for (const camera of state.cameras) {
    if (!cards.has(camera.number)) cards.set(camera.number, new Card(camera.number));
    cards.get(camera.number).showFigures(camera);
  }
}

function keepCards(numbers) {
  for (const [number, card] of cards) {
    if (numbers.includes(number)) continue;
    card.root.remove();
    cards.delete(number);
  }
}

$("#threshold").addEventListener("input", ({ target }) => {
  thresholdMovedAt = performance.now();
  showThreshold(target.valueAsNumber);
});
$("#threshold").addEventListener("change", ({ target }) => {
  call("threshold", "POST", { threshold: target.valueAsNumber }).catch(complain);
});

for (;;) {
  const state = await call("state").catch(() => null);
  $("#link").textContent = state ? "Connected" : "No connection";
  $("#link").classList.toggle("up", Boolean(state));
  if (state) showState(state);
  else keepCards([]); // a frozen picture would pass for a live one
  await pause(STATE_INTERVAL_MS);
}
