// Trying a setting on the part in view, with a wipe between the original and the result.
import { $, askJson, complain, element, oneAtATime } from "./common.js";

const OURS = "patchcodec";
const PEERS = ["JPEG", "AVIF"];
const REST = 250; // ms without a change, before the slower peers start
const GRIP = 14; // pixels beside the wipe, within which it is dragged

export class Trial {
  constructor(stage) {
    Object.assign(this, { stage, results: {}, round: 0 });
    this.run = oneAtATime(() => this.ours());
    stage.overlay = (context) => this.draw(context);
    stage.canvas.addEventListener("pointerdown", (event) => (this.isWiping = this.isOnWipe(stage.placeOf(event))));
    stage.onDrag = (place) => this.isWiping && this.wipeTo(place);
    $("#setting").onchange = () => this.choose();
    $("#wipe").oninput = $("#results").oninput = () => stage.draw();
    for (const label of document.querySelectorAll("[data-setting]")) label.oninput = () => this.renew();
  }

  get setting() {
    return $("#setting").value;
  }

  show(file, query) {
    Object.assign(this, { file, query, results: {} });
    $("#trial").hidden = !file?.trial_pixels;
    if (!file?.trial_pixels) $("#setting").value = "";
    this.choose();
  }

  cycle() {
    if (!this.file?.trial_pixels) return;
    $("#setting").selectedIndex = ($("#setting").selectedIndex + 1) % $("#setting").length;
    this.choose();
  }

  choose() {
    $("#trying").hidden = !this.setting;
    $("#results").hidden = this.setting === "strength";
    for (const label of document.querySelectorAll("[data-setting]")) label.hidden = label.dataset.setting !== this.setting;
    this.results = {};
    // Made smaller, a picture would hide what the setting does to it.
    if (this.setting && this.stage.zoom < 1) this.stage.zoomTo(1);
    else this.renew();
    this.stage.draw();
  }

  // The setting or the view has changed.
  renew() {
    this.round++;
    if (!this.setting) return;
    const label = $(`[data-setting=${this.setting}]`);
    this.value = label.querySelector("output").value = label.querySelector("input").value;
    $("#trying").ariaBusy = true;
    this.run();
  }

  // The middle of the view, of no more pixels than are quick to try.
  region() {
    const [x, y, width, height] = this.stage.view();
    const scale = Math.min(Math.sqrt(this.file.trial_pixels / (width * height)), 1);
    const [across, down] = [width, height].map((length) => Math.max(Math.floor(length * scale), 1));
    return [x + ((width - across) >> 1), y + ((height - down) >> 1), across, down];
  }

  async ours() {
    const { round, file, setting, value } = this;
    if (!setting) return;
    const region = this.region();
    const result = await this.result(`trial/${setting}`, region, { value });
    if (file !== this.file || setting !== this.setting) return;
    complain(null);
    this.results = { [OURS]: result };
    $("#command").textContent = result.command;
    $("#trying").ariaBusy = round !== this.round;
    this.report();
    if (result.bytes && file.dtype === "uint8") setTimeout(() => this.peers(round, result), REST);
  }

  async peers(round, { bytes, region }) {
    for (const name of PEERS) {
      if (round !== this.round) return;
      const result = await this.result(`peer/${name}/${bytes}`, region).catch((error) => round === this.round && complain(error));
      if (round === this.round && result) this.results[name] = result;
      this.report();
    }
  }

  async result(path, region, more = {}) {
    const found = await askJson(`${this.file.address}/${path}`, { ...this.query(), region, ...more });
    const image = element("img", { src: found.image });
    await image.decode();
    return { ...found, image, region };
  }

  report() {
    for (const row of $("#results").tBodies[0].rows) {
      const name = row.querySelector("input").value;
      const { bytes, psnr } = this.results[name] ?? {};
      row.hidden = name !== OURS && this.file?.dtype !== "uint8";
      row.cells[1].textContent = bytes?.toLocaleString("en") ?? "…";
      row.cells[2].textContent = psnr ? `${psnr.toFixed(1)} dB` : bytes ? "exact" : "…";
    }
    this.stage.draw();
  }

  isOnWipe({ x }) {
    const [left, , width] = this.results[OURS]?.region ?? [];
    return Math.abs(left + width * $("#wipe").value - x) * this.stage.zoom < GRIP * devicePixelRatio;
  }

  wipeTo({ x }) {
    const [left, , width] = this.results[OURS].region;
    $("#wipe").value = (x - left) / width;
    this.stage.draw();
    return true;
  }

  draw(context) {
    const chosen = $("[name=shown]:checked").value;
    const name = this.results[chosen] ? chosen : OURS;
    if (!this.results[name]) return;
    const [x, y, width, height] = this.stage.onCanvas(this.results[name].region);
    const wipe = Math.round(x + width * $("#wipe").value);
    context.save();
    context.beginPath();
    context.rect(wipe, y, x + width - wipe, height);
    context.clip();
    context.clearRect(x, y, width, height);
    context.drawImage(this.results[name].image, x, y, width, height);
    context.restore();

    const unit = devicePixelRatio;
    Object.assign(context, { fillStyle: "white", strokeStyle: "white", lineWidth: unit, shadowColor: "black", shadowBlur: 3 * unit });
    context.font = `600 ${13 * unit}px system-ui, sans-serif`;
    context.strokeRect(x, y, width, height);
    context.fillRect(wipe - unit, y, 2 * unit, height);
    const top = Math.max(y, 0) + 22 * unit;
    context.fillText(this.setting === "strength" ? "Denoised" : name, wipe + 10 * unit, top);
    context.textAlign = "right";
    context.fillText("Original", wipe - 10 * unit, top);
  }
}
