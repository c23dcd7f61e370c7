"use strict";
// Shows the figures of the ticked changes, remembers the ticks, and saves the decision. It writes only plain text.
const form = document.getElementById("sign-off");
const page = JSON.parse(form.dataset.page);
const boxes = [...form.querySelectorAll("[type=checkbox]")];
const [signer, date] = ["name", "date"].map(id => document.getElementById(id));
const store = `kbref ${page.id}`;

const keyOf = isTicked => boxes.map((box, at) => Number(isTicked(at))).join("");
const without = (key, at) => `${key.slice(0, at)}0${key.slice(at + 1)}`;

// What each set of changes adds beyond its own subsets. The page lacks only sets that add nothing; see subsets.py.
function jointEffects() {
  const effects = structuredClone(page.figures);
  for (const key of Object.keys(effects).sort()) {
    if (boxes.some((_, at) => key[at] === "1" && !(without(key, at) in effects))) delete effects[key];
  }
  boxes.forEach((_, at) => {
    for (const [key, own] of Object.entries(effects)) {
      if (key[at] === "1") effects[without(key, at)].forEach((value, line) => { own[line] -= value; });
    }
  });
  return Object.entries(effects);
}

function summed(ticks) {
  const within = jointEffects().filter(([key]) => [...key].every((bit, at) => bit <= ticks[at]));
  return page.lines.map((_, line) => within.reduce((sum, [, own]) => sum + own[line], 0));
}

// Each change is taken to add what it adds alone where few are ticked, and what it adds to all where most are.
function estimated() {
  const none = page.figures[keyOf(() => false)], all = page.figures[keyOf(() => true)];
  const share = boxes.filter(box => box.checked).length / boxes.length;
  return none.map((_, line) => {
    let up = none[line], down = all[line];
    boxes.forEach((box, own) => {
      if (box.checked) up += page.figures[keyOf(at => at === own)][line] - none[line];
      else down += page.figures[keyOf(at => at !== own)][line] - all[line];
    });
    const value = (1 - share) * up + share * down;
    return page.lines[line].is_count ? Math.max(0, value) : value;
  });
}

function shown(line, value, isSigned) {
  const isWhole = line.is_count || Math.abs(value) >= 1000;
  const digits = isWhole ? {maximumFractionDigits: 0} : {maximumSignificantDigits: 4, useGrouping: false};
  return value.toLocaleString("en-US", {...digits, signDisplay: isSigned ? "exceptZero" : "auto"});
}

function points(share) {
  const digits = Math.abs(share) < 0.0005 ? -Math.floor(Math.log10(100 * Math.abs(share))) : 1;
  return `${share > 0 ? "+" : ""}${(100 * share).toFixed(digits)} points`;
}

// Fills the table, and gives the leading changes in words.
function showFigures() {
  const ticks = keyOf(at => boxes[at].checked), exact = page.figures[ticks] || (page.is_complete && summed(ticks));
  const values = exact || estimated(), before = page.figures[keyOf(() => false)], about = exact ? "" : "roughly ";
  document.getElementById("estimated").hidden = Boolean(exact);
  return page.lines.flatMap((line, at) => {
    const [, , after, moved] = document.querySelector("#ticked tbody").rows[at].cells;
    const change = line.is_count ? Math.round(values[at]) - Math.round(before[at]) : values[at] - before[at];
    if (!line.is_change) {
      after.firstChild.textContent = about + shown(line, values[at], false);
      after.lastChild.textContent = line.whole ? `${(100 * Math.round(values[at]) / line.whole).toFixed(1)}%` : "";
    }
    moved.firstChild.textContent = about + shown(line, change, !line.is_change);
    moved.lastChild.textContent = line.whole && change ? points(change / line.whole) : "";
    moved.className = change * line.better > 0 ? "better" : change * line.better < 0 ? "worse" : "";
    return line.leads && change && !line.is_change ? [`${line.words} ${about}${shown(line, change, true)}`] : [];
  });
}

function show() {
  const ticked = `${boxes.filter(box => box.checked).length} of ${boxes.length} ticked`;
  const changes = page.lines.length ? `: ${showFigures().join("; ") || "no change"}` : "";
  document.querySelector("#status span").textContent = `${ticked}${changes}.`;
}

function save() {
  const numbers = isTicked => boxes
    .filter(box => box.checked === isTicked).flatMap(box => box.value.split(",").map(Number)).sort((a, b) => a - b);
  const name = signer.value.toWellFormed?.() ?? signer.value;
  const decision = {
    ...page.decision, name: name.replace(/\p{Cc}/gu, " ").trim(), date: date.value,
    accepted: numbers(true), rejected: numbers(false),
  };
  const file = new Blob([JSON.stringify(decision, null, 2) + "\n"], {type: "application/json"});
  Object.assign(document.createElement("a"), {href: URL.createObjectURL(file), download: page.file}).click();
  document.getElementById("saved").textContent =
    `Saved ${page.file} among your downloads: ${decision.accepted.length} accepted, ${decision.rejected.length} rejected.`;
}

const now = new Date();
const today = new Date(now - now.getTimezoneOffset() * 60000).toISOString().slice(0, 10);
date.value = today;
// A browser may refuse to store anything for a local file. The page works on without it.
try {
  const kept = JSON.parse(localStorage.getItem(store));
  if (kept) {
    boxes.forEach((box, at) => { box.checked = kept.ticks[at] === "1"; });
    signer.value = kept.name;
    date.value = kept.date || today;
  }
} catch {}
form.addEventListener("input", () => {
  document.getElementById("saved")?.replaceChildren();
  show();
  try {
    const kept = {ticks: keyOf(at => boxes[at].checked), name: signer.value, date: date.value === today ? "" : date.value};
    localStorage.setItem(store, JSON.stringify(kept));
  } catch {}
});
form.addEventListener("submit", event => {
  event.preventDefault();
  if (page.decision) save();
});
for (const part of form.querySelectorAll(".scripted, #status")) part.hidden = false;
show();
