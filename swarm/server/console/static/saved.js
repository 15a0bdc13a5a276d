// What outlives a reload, and goes with the tab: the token, drafts and filters.

import { h } from "./dom.js";

const memory = new Map();

export function load(name, otherwise = null) {
  if (memory.has(name)) return memory.get(name) ?? otherwise;
  try {
    return JSON.parse(sessionStorage.getItem(`swarm:${name}`)) ?? otherwise;
  } catch {
    return otherwise;
  }
}

/** null removes it. */
export function save(name, value) {
  memory.set(name, value);
  try {
    if (value == null) sessionStorage.removeItem(`swarm:${name}`);
    else sessionStorage.setItem(`swarm:${name}`, JSON.stringify(value));
  } catch {
    // Storage is full or forbidden, so the value lasts only until a reload.
  }
}

export function forgetAll() {
  memory.clear();
  for (const name of Object.keys(sessionStorage)) if (name.startsWith("swarm:")) sessionStorage.removeItem(name);
}

/** An input, textarea or select whose value is kept under a name. */
export function kept(name, selector, attributes, ...children) {
  const control = h(selector, attributes, ...children);
  control.value = load(name, control.value);
  control.addEventListener("input", () => save(name, control.value || null));
  return control;
}
