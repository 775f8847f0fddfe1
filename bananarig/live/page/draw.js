// Drawing a frame with its detections. Coordinates arrive in the camera's pixels.

const PALETTE = ["#ffd23f", "#4fd1ff", "#ff7ac6", "#7dec7d", "#ff9f4a", "#b69cff", "#5ff0d2", "#ff6f61"];

export function colourOf(index) {
  return PALETTE[Math.max(index, 0) % PALETTE.length];
}

export function drawFrame(canvas, bitmap, message, objects, showLines) {
  // Match the screen's pixels, so that lines and text stay sharp however small the camera's frame is.
  const width = Math.round(Math.min(canvas.clientWidth * devicePixelRatio, 2400)) || message.width;
  const zoom = Math.min(width / message.width, 2400 / message.height);
  canvas.width = Math.max(1, message.width * zoom);
  canvas.height = Math.max(1, message.height * zoom);
  const pen = canvas.getContext("2d");
  const unit = devicePixelRatio;
  pen.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  pen.lineCap = pen.lineJoin = "round";
  pen.font = `600 ${13 * unit}px system-ui, sans-serif`;
  for (const found of [...message.detections].reverse()) {
    const colour = colourOf(objects.indexOf(found.name));
    const [x, y, w, h] = found.box.map((value) => value * zoom);
    pen.beginPath();
    for (const line of showLines ? found.lines : []) {
      line.forEach(([px, py], index) => pen[index ? "lineTo" : "moveTo"](px * zoom, py * zoom));
    }
    strokeWithShadow(pen, "#fff", 1.2 * unit);
    pen.beginPath();
    pen.rect(x, y, w, h);
    strokeWithShadow(pen, colour, 2 * unit);
    drawLabel(pen, `${found.name} #${found.track}  ${found.score.toFixed(2)}`, x - unit, y, colour, unit);
  }
}

function strokeWithShadow(pen, colour, width) {
  for (const [style, lineWidth] of [["#0008", width * 2.2], [colour, width]]) {
    pen.strokeStyle = style;
    pen.lineWidth = lineWidth;
    pen.stroke();
  }
}

function drawLabel(pen, text, x, y, colour, unit) {
  const width = pen.measureText(text).width + 10 * unit;
  const left = Math.max(0, Math.min(x, pen.canvas.width - width));
  const top = Math.max(0, y - 20 * unit);
  pen.fillStyle = colour;
  pen.fillRect(left, top, width, 20 * unit);
  pen.fillStyle = "#111";
  pen.fillText(text, left + 5 * unit, top + 14.5 * unit);
}

export function drawThumbnail(canvas, bitmap, message, box) {
  const [x, y, w, h] = box.map((value) => (value * bitmap.width) / message.width);
  const side = 1.1 * Math.max(w, h, 1);
  const pen = canvas.getContext("2d");
  pen.clearRect(0, 0, canvas.width, canvas.height);
  pen.drawImage(bitmap, x + (w - side) / 2, y + (h - side) / 2, side, side, 0, 0, canvas.width, canvas.height);
}
