const element = (id) => document.getElementById(id);

async function ask(path, options) {
  const reply = await fetch(path, options).catch(() => {
    throw new Error("bananarig has stopped, so nothing more is saved. Run the command again.");
  });
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

const { name, frames, poses } = await ask("poses");
const view = { index: 0, frame: 0, plain: false };
const tiles = poses.map((pose) => {
  const tile = element("tile").content.firstElementChild.cloneNode(true);
  tile.title = pose.title;
  tile.querySelector(".pose").textContent = `pose ${pose.pose}`;
  element("poses").append(tile);
  showTile(tile, pose);
  return tile;
});

function showTile(tile, pose) {
  tile.classList.toggle("left-out", !pose.kept);
  tile.querySelector("img").src = `poses/${pose.pose}/0/small.jpg?kept=${pose.kept}`;
  tile.querySelector(".quality").textContent = pose.kept ? pose.quality.toFixed(2) : "left out";
}

function verdict(pose) {
  if (pose.decision === "rejected") return "Rejected";
  const doubt = pose.doubt ? `: ${pose.doubt}` : "";
  if (!pose.kept) return `Left out${doubt}`;
  return `Kept, quality ${pose.quality.toFixed(2)}${doubt && `, despite a doubt${doubt}`}`;
}

function show() {
  const pose = poses[view.index];
  element("count").textContent = `${poses.filter((each) => each.kept).length} of ${poses.length} poses kept`;
  element("title").textContent = pose.title;
  element("verdict").textContent = verdict(pose);
  element("verdict").classList.toggle("left-out", !pose.kept);
  element("frame").textContent = `${view.frame + 1}/${frames}`;
  element("picture").src = `poses/${pose.pose}/${view.frame}/large.jpg?kept=${pose.kept}${view.plain ? "&plain" : ""}`;
}

function choose(index) {
  tiles[view.index].removeAttribute("aria-current");
  view.index = Math.min(Math.max(index, 0), poses.length - 1);
  tiles[view.index].setAttribute("aria-current", "true");
  tiles[view.index].scrollIntoView({ block: "nearest" });
}

async function decide(decision) {
  const pose = poses[view.index];
  Object.assign(pose, await ask(`poses/${pose.pose}/${decision}`, { method: "POST" }));
  showTile(tiles[view.index], pose);
  choose(view.index + 1);
}

const actions = {
  x: () => decide("rejected"),
  k: () => decide("kept"),
  ArrowLeft: () => choose(view.index - 1),
  ArrowRight: () => choose(view.index + 1),
  f: () => (view.frame = (view.frame + 1) % frames),
  m: () => (view.plain = !view.plain),
};

// Actions run in turn, so that a quick second key applies to the next pose and not to the one being saved.
let queue = Promise.resolve();
function act(action) {
  queue = queue.then(action).then(() => "", (error) => error.message).then((problem) => {
    element("problem").textContent = problem;
    show();
  });
}

document.onkeydown = (event) => {
  const action = actions[event.key] ?? actions[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  const decides = action === actions.x || action === actions.k;
  if (!(decides && event.repeat)) act(action);
};
for (const button of element("actions").children) button.onclick = () => act(actions[button.dataset.key]);
tiles.forEach((tile, index) => (tile.onclick = () => act(() => choose(index))));
element("name").textContent = name;
document.title = `Review ${name}`;
act(() => choose(0));
