// @ts-check
// Single-key shortcuts, which give way to anything that looks like typing.

import { ask, h } from "../dom.js";
import { load, save } from "../saved.js";

const SECOND_KEY_MS = 300;
const TYPING_MS = 1500;

/** @typedef {{key: string, does: string, run: () => unknown, atOnce?: boolean}} Shortcut */

/** @param {Shortcut[]} shortcuts */
export async function showKeys(shortcuts) {
  const on = h("input", { type: "checkbox", checked: load("keys") !== false });
  const lines = [...shortcuts, { key: "Esc", does: "Leave the box that you are writing in" }];
  const list = h("dl.keys", {}, lines.map(({ key, does }) => [h("dt", {}, h("kbd", {}, key)), h("dd", {}, does)]));
  const note = h("p", {}, "No key approves or denies a call. Tab to its button for that.");
  if (await ask("Keys", [list, note, h("label.choice", {}, on, "Use these keys")], "Save")) save("keys", on.checked);
}

/**
 * A shortcut waits a moment, since it may be the first letter of a word that was meant for a box. Typing also goes on
 * counting as typing when its box disappears, until there is a pause, an Escape, a Tab or a click.
 * @param {Shortcut[]} shortcuts
 * @param {() => void} leaveBox
 * @param {AbortSignal} signal
 */
export function listenForKeys(shortcuts, leaveBox, signal) {
  let [typedAt, timer] = [-Infinity, 0];
  /** @type {Shortcut | undefined} */
  let waiting;

  function drop() {
    const dropped = waiting;
    clearTimeout(timer);
    waiting = undefined;
    return dropped;
  }

  /** @param {KeyboardEvent} event */
  function pressed(event) {
    const inBox = /** @type {Element} */ (event.target).matches("input, textarea, select");
    if (document.querySelector("dialog[open]") || event.isComposing) return;
    if (event.key === "Escape" || event.key === "Tab") typedAt = -Infinity;
    if (event.key === "Escape" && inBox) leaveBox();
    if (event.key.length > 1 || event.ctrlKey || event.metaKey || event.altKey) return;
    const shortcut = load("keys") === false ? undefined : shortcuts.find(({ key }) => key === event.key);
    const earlier = drop();
    if (inBox || !shortcut || event.timeStamp - typedAt < TYPING_MS || (earlier && earlier !== shortcut)) {
      typedAt = event.timeStamp;
      return;
    }
    event.preventDefault();
    if (!event.repeat) earlier?.run();
    if (shortcut.atOnce) return void shortcut.run();
    waiting = shortcut;
    timer = setTimeout(() => drop()?.run(), SECOND_KEY_MS);
  }

  addEventListener("keydown", pressed, { signal });
  addEventListener("pointerdown", () => (typedAt = -Infinity), { signal });
  addEventListener("hashchange", drop, { signal });
  signal.addEventListener("abort", drop);
}
