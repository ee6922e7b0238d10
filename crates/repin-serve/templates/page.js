"use strict";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const [filter, story, dialog] = ["#filter", "#story", "dialog"].map((name) => all(name)[0]);
const toggles = all("nav button");
const isOn = (toggle) => toggle.ariaPressed === "true";
const storyOf = (tile) => tile.nextElementSibling.content;
const searched = (nodes) => nodes.map((node) => node.textContent).join(" ").toLowerCase();

// What the filter searches. It is read from the page when first needed.
let index;
function read(image) {
  const text = (tile) => searched([image.firstChild, tile, ...all("ul > li", storyOf(tile))]);
  const entry = (tile) => [tile, tile.dataset.state, text(tile)];
  return [image, all(".tile", image).map(entry)];
}

function narrow() {
  const words = filter.value.toLowerCase().split(/\s+/);
  const fits = (text) => words.every((word) => text.includes(word));
  const states = toggles.filter(isOn).map((toggle) => toggle.dataset.state);
  const show = (element, isShown) => !element.toggleAttribute("hidden", !isShown);
  for (const [image, tiles] of (index ??= all(".image").map(read))) {
    const shown = tiles.map(([, state, text]) => (!states.length || states.includes(state)) && fits(text));
    if (show(image, shown.includes(true))) tiles.forEach(([tile], at) => show(tile, shown[at]));
  }
  for (const images of all(".images:has(> .image)")) {
    show(images.querySelector(".none"), !images.querySelector(".image:not([hidden])"));
  }
  for (const item of all(".item")) show(item, fits(searched([item])));
}

function tell(tile) {
  const title = document.createElement("h2");
  const name = tile.closest(".image").firstChild.cloneNode(true);
  title.append(...name.childNodes, " ", tile.firstChild.cloneNode(true));
  story.replaceChildren(title, storyOf(tile).cloneNode(true));
  const policy = all(".policy", tile.closest(".images"))[tile.dataset.policy];
  if (policy) story.querySelector("h3").before(policy.content.cloneNode(true));
  dialog.showModal();
  dialog.scrollTop = 0;
}

// Left and right go through the tiles in order. Up and down go to the nearest one of another image.
function move(from, key) {
  const step = key === "ArrowUp" || key === "ArrowLeft" ? -1 : 1;
  const shown = (within) => all(".image:not([hidden]) .tile:not([hidden])", within);
  const beside = (stops, stop) => stops[stops.indexOf(stop) + step];
  if (key === "ArrowLeft" || key === "ArrowRight") return beside(shown(), from);
  const image = beside([filter, ...all(".image:not([hidden])")], from.closest(".image") ?? filter);
  if (!image || image === filter) return image;
  const left = (element) => (element === filter ? 0 : element.getBoundingClientRect().left);
  const distance = (tile) => Math.abs(left(tile) - left(from));
  return shown(image).reduce((best, tile) => (distance(tile) < distance(best) ? tile : best));
}

function date() {
  const units = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];
  for (const time of all("time")) {
    const seconds = Math.round((Date.parse(time.dateTime) - Date.now()) / 1000);
    const [unit, size] = units.find(([, size]) => -seconds >= size) ?? units.at(-1);
    time.title ||= time.textContent;
    time.textContent = new Intl.RelativeTimeFormat("en", { numeric: "auto" }).format(Math.trunc(seconds / size), unit);
  }
}

filter.addEventListener("input", narrow);
document.addEventListener("click", ({ target }) => {
  const [tile, toggle] = [target.closest(".tile"), target.closest("nav button")];
  if (tile) tell(tile);
  if (toggle) {
    toggle.ariaPressed = String(!isOn(toggle));
    narrow();
  }
  if (target === dialog || target.id === "close") dialog.close();
});
document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.altKey || event.ctrlKey || event.metaKey || dialog.open) return;
  const moves = target === filter ? key === "ArrowDown" : key.startsWith("Arrow") && target.matches(".tile");
  if (moves || (key === "/" && target !== filter)) {
    event.preventDefault();
    (moves ? move(target, key) : filter)?.focus();
  }
});
// A browser may have put back what was typed before a reload.
window.addEventListener("pageshow", () => filter.value && narrow());
date();
setInterval(date, 30_000);
