// What outlives a reload, and goes with the tab: the token, drafts and filters.

import { h } from "./dom.js";

const memory = new Map();
/** The widget has a prefix of its own, since it may share an origin with the console. */
export const storage = { prefix: "swarm:" };

export function load(name, otherwise = null) {
  if (memory.has(name)) return memory.get(name) ?? otherwise;
  try {
    return JSON.parse(sessionStorage.getItem(storage.prefix + name)) ?? otherwise;
  } catch {
    return otherwise;
  }
}

/** null removes it. */
export function save(name, value) {
  memory.set(name, value);
  try {
    if (value == null) sessionStorage.removeItem(storage.prefix + name);
    else sessionStorage.setItem(storage.prefix + name, JSON.stringify(value));
  } catch {
    // Storage is full or forbidden, so the value lasts only until a reload.
  }
}

export function forgetAll() {
  memory.clear();
  try {
    for (const name of Object.keys(sessionStorage)) if (name.startsWith(storage.prefix)) sessionStorage.removeItem(name);
  } catch {
    // Storage is forbidden, so it holds nothing.
  }
}

/** An input, textarea or select whose value is kept under a name. */
export function kept(name, selector, attributes, ...children) {
  const control = h(selector, attributes, ...children);
  control.value = load(name, control.value);
  control.addEventListener("input", () => save(name, control.value || null));
  return control;
}
