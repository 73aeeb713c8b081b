// The canvas on which a plane is zoomed and panned. It asks only for the tiles in view.
import { ask, complain } from "./common.js";

const MOST_ZOOM = 32;
const REQUESTS_AT_ONCE = 3;
const KEPT_TILES = 96;

export class Stage {
  constructor(canvas) {
    this.canvas = canvas;
    this.onView = this.onPoint = this.overlay = () => {};
    new ResizeObserver(() => (this.isFitted ? this.fit() : this.moved())).observe(canvas);
    canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove = (event) => {
      if (event.buttons && !this.onDrag?.(this.placeOf(event))) this.pan(-event.movementX, -event.movementY);
      this.onPoint(this.placeOf(event));
    };
    canvas.onpointerleave = () => this.onPoint(null);
    canvas.ondblclick = (event) => (this.isFitted ? this.zoomTo(1, this.placeOf(event)) : this.fit());
    const onWheel = (event) => {
      event.preventDefault();
      this.zoomTo(this.zoom * 2 ** (-event.deltaY / (event.deltaMode ? 12 : 400)), this.placeOf(event));
    };
    canvas.addEventListener("wheel", onWheel, { passive: false });
  }

  // `file` has the address, size, tile and levels. `backdrop` stands in until tiles come.
  show(file, backdrop) {
    Object.assign(this, { file, backdrop, query: null, tiles: new Map(), asked: new Set() });
    backdrop?.decode().then(() => this.draw(), () => {});
    this.fit();
  }

  // Another plane or contrast. The old tiles stay in sight until the new ones come.
  setQuery(query) {
    this.query = JSON.stringify(query);
    this.draw();
  }

  // Zoom is in the screen's own pixels, so that 100% shows each pixel once.
  fit() {
    this.isFitted = true;
    if (this.file) {
      const [width, height] = this.size();
      this.zoom = Math.min(width / this.file.width, height / this.file.height, MOST_ZOOM / 4) || 1;
      this.centre = { x: this.file.width / 2, y: this.file.height / 2 };
      this.leastZoom = Math.min(this.zoom, 1) / 2;
    }
    this.moved();
  }

  zoomTo(zoom, fixed = this.centre) {
    if (!this.file) return;
    zoom = Math.min(Math.max(zoom, this.leastZoom), MOST_ZOOM);
    const towards = (axis) => fixed[axis] + ((this.centre[axis] - fixed[axis]) * this.zoom) / zoom;
    Object.assign(this, { centre: { x: towards("x"), y: towards("y") }, zoom });
    this.pan(0, 0);
  }

  pan(right, down) {
    if (!this.file) return;
    const within = (place, by, length) => Math.min(Math.max(place + (by * devicePixelRatio) / this.zoom, 0), length);
    this.centre = { x: within(this.centre.x, right, this.file.width), y: within(this.centre.y, down, this.file.height) };
    this.isFitted = false;
    this.moved();
  }

  moved() {
    if (this.file) this.onView();
    this.draw();
  }

  size() {
    return [this.canvas.clientWidth, this.canvas.clientHeight].map((length) => Math.round(length * devicePixelRatio));
  }

  placeOf({ offsetX, offsetY }) {
    const [width, height] = this.size();
    return {
      x: this.centre?.x + (offsetX * devicePixelRatio - width / 2) / this.zoom,
      y: this.centre?.y + (offsetY * devicePixelRatio - height / 2) / this.zoom,
    };
  }

  // The whole pixels in view, as [x, y, width, height].
  view() {
    const [width, height] = this.size();
    const span = (centre, shown, length) => {
      const first = Math.min(Math.max(Math.floor(centre - shown / 2 / this.zoom), 0), length - 1);
      return [first, Math.max(Math.min(Math.ceil(centre + shown / 2 / this.zoom), length) - first, 1)];
    };
    const [[x, across], [y, down]] = [span(this.centre.x, width, this.file.width), span(this.centre.y, height, this.file.height)];
    return [x, y, across, down];
  }

  // Where a box of the picture lies on the canvas. Rounding both edges leaves no gap between tiles.
  onCanvas([x, y, width, height]) {
    const across = (place) => Math.round((place - this.centre.x) * this.zoom + this.canvas.width / 2);
    const down = (place) => Math.round((place - this.centre.y) * this.zoom + this.canvas.height / 2);
    return [across(x), down(y), across(x + width) - across(x), down(y + height) - down(y)];
  }

  draw() {
    [this.canvas.width, this.canvas.height] = this.size();
    if (!this.file) return;
    const context = this.canvas.getContext("2d");
    const paint = (image, box) => {
      context.clearRect(...this.onCanvas(box));
      context.drawImage(image, ...this.onCanvas(box));
    };
    if (this.backdrop?.naturalWidth) paint(this.backdrop, [0, 0, this.file.width, this.file.height]);
    context.imageSmoothingEnabled = this.zoom < 2;
    context.imageSmoothingQuality = "high";
    const finest = Math.min(Math.max(Math.floor(-Math.log2(this.zoom)), 0), this.file.levels - 1);
    let missing = 0;
    for (let level = this.file.levels - 1; level >= finest; level--) {
      for (const { key, box } of this.tilesInView(level)) {
        const tile = this.tiles.get(key);
        if (tile?.image) paint(tile.image, box);
        if (level === finest && tile?.query !== this.query) missing += this.request(key);
      }
    }
    this.canvas.ariaBusy = missing > 0;
    this.overlay(context);
  }

  *tilesInView(level) {
    const [x, y, width, height] = this.view();
    const side = this.file.tile * 2 ** level;
    for (let row = Math.floor(y / side); row * side < y + height; row++) {
      for (let column = Math.floor(x / side); column * side < x + width; column++) {
        const [left, top] = [column * side, row * side];
        const box = [left, top, Math.min(side, this.file.width - left), Math.min(side, this.file.height - top)];
        yield { key: `${level}/${row}/${column}`, box };
      }
    }
  }

  // Each answer draws again, which asks for whatever is missing by then.
  request(key) {
    const { tiles, asked, query, file } = this;
    if (!query || asked.has(key) || asked.size >= REQUESTS_AT_ONCE) return 1;
    asked.add(key);
    ask(`${file.address}/tile/${key}`, JSON.parse(query))
      .then(async (response) => createImageBitmap(await response.blob()))
      .catch((error) => void (file === this.file && complain(error)))
      .then((image) => {
        asked.delete(key);
        tiles.delete(key);
        tiles.set(key, { image, query });
        if (tiles.size > KEPT_TILES) tiles.delete(tiles.keys().next().value);
        this.draw();
      });
    return 1;
  }
}
