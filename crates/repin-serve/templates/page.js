"use strict";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const [filter, story, dialog] = ["#filter", "#story", "dialog"].map((name) => all(name)[0]);
const toggles = all("nav button");
const isOn = (toggle) => toggle.ariaPressed === "true";

function narrow() {
  const words = filter.value.toLowerCase().split(/\s+/);
  const fits = (text) => words.every((word) => text.toLowerCase().includes(word));
  const states = toggles.filter(isOn).map((toggle) => toggle.dataset.state);
  for (const images of all(".images")) {
    const sections = all(".image", images);
    for (const section of sections) {
      const [name, rows] = [section.firstElementChild.textContent, all(".row", section)];
      for (const row of rows) {
        const hasState = states.length === 0 || states.includes(row.dataset.state);
        row.hidden = !(hasState && fits(`${name} ${row.textContent}`));
      }
      section.hidden = rows.every((row) => row.hidden);
    }
    all(".none", images)[0].hidden = sections.length === 0 || sections.some((one) => !one.hidden);
  }
  for (const item of all(".item")) item.hidden = !fits(item.textContent);
}

function tell(row) {
  const policy = all(".policy", row.closest(".images"))[row.dataset.policy];
  const parts = [row.nextElementSibling, policy].filter(Boolean);
  story.replaceChildren(...parts.map((part) => part.content.cloneNode(true)));
  dialog.showModal();
}

filter.addEventListener("input", narrow);
document.addEventListener("click", ({ target }) => {
  const [row, toggle] = [target.closest(".row"), target.closest("nav button")];
  if (row) tell(row);
  if (toggle) {
    toggle.ariaPressed = String(!isOn(toggle));
    narrow();
  }
  if (target === dialog || target.id === "close") dialog.close();
});
document.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "/" && event.target !== filter && !dialog.open) {
    event.preventDefault();
    filter.focus();
  } else if (step && event.target.matches(".row, #filter")) {
    event.preventDefault();
    const stops = [filter, ...all(".row:not([hidden])")];
    stops[stops.indexOf(event.target) + step]?.focus();
  }
});
// A browser may have put back what was typed before a reload.
window.addEventListener("pageshow", () => filter.value && narrow());
