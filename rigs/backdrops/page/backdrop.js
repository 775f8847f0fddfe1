const canvas = document.querySelector("canvas");
const notice = document.querySelector("main");
const state = document.querySelector("#state");
const video = document.querySelector("video");
let link;

const nextFrame = () => new Promise(requestAnimationFrame);

async function paint(socket, message) {
  const picture = await createImageBitmap(new Blob([message.slice(4)], { type: "image/jpeg" }));
  canvas.width = picture.width;
  canvas.height = picture.height;
  canvas.getContext("2d").drawImage(picture, 0, 0);
  picture.close();
  notice.hidden = socket.readyState === WebSocket.OPEN;
  // The first callback runs before the frame with our picture is drawn, the second after it.
  await nextFrame();
  await nextFrame();
  socket.send(JSON.stringify({ painted: new DataView(message).getUint32(0) }));
}

function connect() {
  if (document.hidden || link?.readyState <= WebSocket.OPEN) return;
  const socket = (link = new WebSocket(`ws://${location.host}/screen${location.search}`));
  let painting = Promise.resolve();
  socket.binaryType = "arraybuffer";
  socket.onopen = () => (state.textContent = "Connected. Waiting for the first picture.");
  socket.onmessage = ({ data }) => (painting = painting.then(() => paint(socket, data)).catch(console.error));
  socket.onclose = () => {
    notice.hidden = false;
    state.textContent = "Waiting for bananarig. If it has printed a new address, open that one.";
  };
}

async function stayAwake() {
  try {
    await navigator.wakeLock.request("screen");
    document.documentElement.dataset.awake = "lock";
  } catch {
    // Over plain HTTP from another device there is no wake lock, but a playing video keeps a screen on too.
    const source = Object.assign(document.createElement("canvas"), { width: 16, height: 9 });
    const context = source.getContext("2d");
    video.srcObject = source.captureStream();
    context.fillRect(0, 0, 16, 9);
    await video.play().then(() => (document.documentElement.dataset.awake = "video"), console.warn);
  }
}

document.addEventListener("click", () => {
  const page = document.documentElement;
  (page.requestFullscreen ?? page.webkitRequestFullscreen)?.call(page)?.catch(console.warn);
  stayAwake();
});
// A hidden page paints nothing, so it must not count as a screen.
document.addEventListener("visibilitychange", () => (document.hidden ? link?.close() : stayAwake()));
setInterval(connect, 500);
connect();
stayAwake();
