// Which screen is shown, and the controls around one file.
import { $, askJson, complain, element, oneAtATime } from "./common.js";
import { Folder } from "./folder.js";
import { Stage } from "./stage.js";
import { Trial } from "./trial.js";

const AXES = { T: "Time", Z: "Depth", C: "Channel", S: "Sample", E: "Wavelength", I: "Page", R: "Position" };
const PAN = 120; // pixels for a key

const names = await askJson("files");
const folder = new Folder(names);
const stage = new Stage($("#stage"));
const trial = new Trial(stage);
let number = null; // of the file that is open
let file = null;
let contrast = null;
let pointer = null;

const query = () => ({ series: file.place, index: file.index, ...(contrast ? { contrast } : {}) });
const short = (value) => String(Number(value.toPrecision(5)));

async function route() {
  const wanted = location.hash.slice(1) || (names.length === 1 ? "0" : "");
  const last = number;
  number = /^\d+$/.test(wanted) && wanted in names ? Number(wanted) : null;
  $("#folder").hidden = number !== null;
  $("#file").hidden = number === null;
  document.title = names[number] ?? "patchcodec";
  await open(0);
  if (number === null && last !== null) folder.focus(last);
}

async function open(place) {
  const address = `file/${number}`;
  file = contrast = pointer = null;
  stage.show(null);
  trial.show(null);
  complain(null);
  for (const part of ["#about", "#sliders", "#status"]) $(part).replaceChildren();
  $("#contrast").hidden = $("#save-jpg").hidden = $("#save-png").hidden = true;
  if (number === null) return;
  $("#name").textContent = names[number];
  $("#back").hidden = $("#previous").hidden = $("#next").hidden = names.length === 1;
  const about = await askJson(`${address}/about`, { series: place }).catch((error) => address === `file/${number}` && complain(error));
  if (!about || address !== `file/${number}`) return;
  file = { ...about, address, place };
  describe();
  addSliders();
  stage.show(file, file.has_contrast ? null : folder.cards.get(number)?.querySelector("img"));
  await (file.has_contrast ? fitContrast() : redraw());
  if (file?.address === address) trial.show(file, query);
}

function describe() {
  const rows = {
    Size: `${file.width} × ${file.height}, ${file.dtype}`,
    File: `${file.bytes.toLocaleString("en")} bytes`,
    Date: file.date,
    Camera: file.camera,
    Rating: file.rating < 0 ? "Rejected" : "★".repeat(Math.min(file.rating, 5)),
    Keywords: file.keywords.join(", "),
  };
  const pairs = Object.entries(rows).filter(([, value]) => value);
  $("#about").replaceChildren(...pairs.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}

function addSliders() {
  const add = (name, length, value, event, use) => {
    const input = element("input", { type: "range", max: length - 1, value });
    const output = element("output");
    const tell = () => (output.value = `${input.value} of 0–${length - 1}`);
    input.addEventListener("input", tell);
    input.addEventListener(event, () => use(input.valueAsNumber));
    tell();
    if (length > 1) $("#sliders").append(element("label", {}, name, output, input));
  };
  file.sliders.forEach(({ name, length }, axis) =>
    add(AXES[name] ?? name, length, file.index[axis], "input", (place) => {
      file.index[axis] = place;
      // Channels may differ a thousandfold. In time and depth, a change of brightness is something to see.
      return "CSE".includes(name) ? fitContrast() : redraw();
    }),
  );
  add("Series", file.series, file.place, "change", open);
}

const fitContrast = oneAtATime(async () => {
  const asked = file;
  if (!asked?.has_contrast) return;
  const { first, range } = await askJson(`${file.address}/contrast`, query());
  if (asked !== file) return;
  [$("#low"), $("#high")].forEach((input, end) => Object.assign(input, { min: range[0], max: range[1], value: first[end] }));
  $("#contrast").hidden = false;
  setContrast();
});

function setContrast() {
  contrast = [$("#low").valueAsNumber, $("#high").valueAsNumber];
  document.querySelectorAll("#contrast output").forEach((output, end) => (output.value = short(contrast[end])));
  redraw();
  trial.renew();
}

function redraw() {
  stage.setQuery(query());
  for (const suffix of ["jpg", "png"]) {
    Object.assign($(`#save-${suffix}`), { hidden: false, href: `${file.address}/save.${suffix}?${new URLSearchParams(query())}` });
  }
  tellStatus();
}

const tellStatus = oneAtATime(async () => {
  const asked = file;
  if (!asked) return;
  const [x, y] = [pointer?.x, pointer?.y].map(Math.floor);
  const isInside = x >= 0 && y >= 0 && x < file.width && y < file.height;
  const values = isInside && (await askJson(`${file.address}/value/${y}/${x}`, query()).catch(() => null));
  const zoom = `${Math.round(100 * stage.zoom)}%`;
  if (asked === file) $("#status").value = values ? `${zoom} · x ${x}, y ${y}: ${values.join(", ")}` : zoom;
});

function go(step) {
  const other = folder.beside(number, step);
  if (other !== undefined) location.replace(`#${other}`);
}

function stepPlane(step) {
  const input = document.activeElement.closest("#sliders input") ?? $("#sliders input");
  input?.stepUp(step);
  for (const event of ["input", "change"]) input?.dispatchEvent(new Event(event));
}

const KEYS = {
  Escape: () => $("#back").click(),
  ArrowLeft: () => go(-1),
  ArrowRight: () => go(1),
  "Shift ArrowLeft": () => stage.pan(-PAN, 0),
  "Shift ArrowRight": () => stage.pan(PAN, 0),
  "Shift ArrowUp": () => stage.pan(0, -PAN),
  "Shift ArrowDown": () => stage.pan(0, PAN),
  "+": () => stage.zoomTo(stage.zoom * Math.SQRT2),
  "=": () => stage.zoomTo(stage.zoom * Math.SQRT2),
  "-": () => stage.zoomTo(stage.zoom / Math.SQRT2),
  0: () => stage.fit(),
  1: () => stage.zoomTo(1),
  ",": () => stepPlane(-1),
  ".": () => stepPlane(1),
  a: fitContrast,
  t: () => trial.cycle(),
};

addEventListener("keydown", (event) => {
  const isArrow = event.key.startsWith("Arrow");
  const isTaken = event.target.matches(isArrow ? "input, select" : "[type=search]");
  if (isTaken || event.ctrlKey || event.metaKey || event.altKey) return;
  const action = KEYS[isArrow && event.shiftKey ? `Shift ${event.key}` : event.key.length > 1 ? event.key : event.key.toLowerCase()];
  if (number === null ? folder.onKey(event.key) : action && (action(), true)) event.preventDefault();
});
addEventListener("hashchange", route);
stage.onView = () => {
  tellStatus();
  trial.renew();
};
stage.onPoint = (place) => {
  pointer = place;
  tellStatus();
};
$("#previous").onclick = () => go(-1);
$("#next").onclick = () => go(1);
$("#fit").onclick = KEYS[0];
$("#actual").onclick = KEYS[1];
$("#auto").onclick = fitContrast;
$("#low").oninput = $("#high").oninput = setContrast;
route();
