// The grid of thumbnails, and its filters.
import { $, ask, askJson, element } from "./common.js";

const CARDS_AT_ONCE = 120;

export class Folder {
  constructor(names) {
    this.names = names;
    this.facts = []; // they take long to read, so they wait until a filter is touched
    this.cards = new Map();
    this.watcher = new IntersectionObserver((seen) => seen.at(-1).isIntersecting && this.addCards(), { rootMargin: "600px" });
    $("#filters").oninput = () => this.filter();
    $("#filters").onsubmit = (event) => event.preventDefault();
    $("#filters").addEventListener("focusin", ({ target }) => target.name !== "name" && this.readFacts());
    this.filter();
  }

  filter() {
    const { name, ...others } = Object.fromEntries(new FormData($("#filters")));
    const needsFacts = Object.values(others).some(Boolean);
    const holds = (text, part) => (text ?? "").toLowerCase().includes(part.trim().toLowerCase());
    const suits = (facts) =>
      facts &&
      holds(facts.date, others.date) &&
      holds(facts.camera, others.camera) &&
      holds(facts.keywords.join("\n"), others.keyword) &&
      (!others.rating || facts.rating >= Number(others.rating));
    if (needsFacts) this.readFacts();
    const shown = [...this.names.keys()].filter((n) => holds(this.names[n], name) && (!needsFacts || suits(this.facts[n])));
    const total = this.names.length;
    const progress = needsFacts && this.facts.length < total ? `, still looking (${Math.floor((100 * this.facts.length) / total)}%)` : "";
    $("#count").textContent = `${shown.length < total ? `${shown.length} of ` : ""}${total} file${total > 1 ? "s" : ""}${progress}`;
    // While facts come in, the cards that are there stay.
    if (!this.shown?.every((number, place) => shown[place] === number)) $("#grid").replaceChildren();
    this.shown = shown;
    if ($("#grid").children.length < CARDS_AT_ONCE) this.addCards();
    else this.watchLast();
  }

  addCards(count = CARDS_AT_ONCE) {
    const first = $("#grid").children.length;
    $("#grid").append(...this.shown.slice(first, first + count).map((number) => this.card(number)));
    this.watchLast();
  }

  watchLast() {
    this.watcher.disconnect();
    if ($("#grid").children.length < this.shown.length) this.watcher.observe($("#grid").lastChild);
  }

  card(number) {
    if (!this.cards.has(number)) {
      const name = this.names[number];
      const address = `file/${number}/thumbnail`;
      const image = element("img", { loading: "lazy", alt: "", src: address });
      image.onerror = () => ask(address).catch((error) => image.replaceWith(element("p", {}, error.message)));
      this.cards.set(number, element("a", { href: `#${number}`, title: name }, image, element("span", {}, name)));
    }
    return this.cards.get(number);
  }

  async readFacts() {
    if (this.isReading) return;
    this.isReading = true;
    while (this.facts.length < this.names.length) {
      this.facts.push(...(await askJson(`facts/${this.facts.length}`)));
      this.filter();
    }
    const offer = (list, values) => $(list).append(...[...new Set(values)].filter(Boolean).sort().map((value) => element("option", { value })));
    offer("#cameras", this.facts.map((facts) => facts.camera));
    offer("#keywords", this.facts.flatMap((facts) => facts.keywords));
  }

  focus(number) {
    const place = this.shown.indexOf(number);
    this.addCards(Math.max(place + 1 - $("#grid").children.length, 0));
    $("#grid").children[place]?.focus();
  }

  // The file so many places on among those that are shown, if there is one.
  beside(number, step) {
    return this.shown[this.shown.indexOf(number) + step];
  }

  onKey(key) {
    const columns = getComputedStyle($("#grid")).gridTemplateColumns.split(" ").length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[key];
    const place = [...$("#grid").children].indexOf(document.activeElement);
    if (key === "/") $("#filters").elements.name.focus();
    else if (step) this.focus(this.shown[place < 0 ? 0 : place + step]);
    return key === "/" || step;
  }
}
