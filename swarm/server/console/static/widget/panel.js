// @ts-check
// The bubble, and the panel that it opens.

import { session } from "../api.js";
import { labels } from "../chat/labels.js";
import { button, fill, h, icon, page } from "../dom.js";
import { load, save } from "../saved.js";

const FULL_SCREEN = matchMedia("(max-width: 520px), (max-height: 480px)");
const OFFLINE_MS = 2000; // A stream that only changes its token is back sooner.

/** @type {(symbol: string, label: string, action: () => unknown, kind: string) => HTMLButtonElement} */
const iconButton = (symbol, label, action, kind) =>
  Object.assign(button(icon(symbol), action, kind), { ariaLabel: label, title: label });

function connectionBanner() {
  const banner = h("div.banner", { role: "status" });
  let timer = 0;
  session.addEventListener("offline", () => (timer ||= setTimeout(() => fill(banner, labels.offline), OFFLINE_MS)));
  session.addEventListener("online", () => {
    clearTimeout(timer);
    timer = 0;
    fill(banner);
  });
  return banner;
}

/** @param {{opened: () => void, restart: () => void}} actions */
export function panel({ opened, restart }) {
  const [stage, news] = [h("div.stage"), h("span.unseen", { role: "status" })];
  const notes = [h("div", { id: "toasts", role: "status" }), h("div.unseen", { id: "announcer", "aria-live": "polite" })];
  const bubble = iconButton("chat", labels.open, () => (dialog.open ? close() : open()), "primary.bubble");
  const title = h("h2.title", { tabindex: -1 }, labels.title);
  const header = h("div.top", {}, title,
    iconButton("plus", labels.restart, restart, "quiet"), iconButton("cross", labels.close, close, "quiet"));
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": labels.title, onclose: draw }, header, connectionBanner(), stage, notes);
  const element = h("div.widget", {}, bubble, news, dialog);

  function draw() {
    bubble.ariaExpanded = String(dialog.open);
    if (load("panel")) save("panel", dialog.open ? "open" : "closed");
  }

  /** On a phone, the focus does not go to the box, whose keyboard would cover the conversation. */
  function focus() {
    if (dialog.open) ((matchMedia("(hover: hover)").matches && stage.querySelector("textarea")) || title).focus();
  }

  function show() {
    save("panel", "open");
    bubble.classList.remove("unread");
    fill(news);
    draw();
    opened();
  }

  function open() {
    if (!dialog.open) dialog[FULL_SCREEN.matches ? "showModal" : "show"]();
    show();
    focus();
  }

  function close() {
    const focused = dialog.contains(page.root.activeElement);
    dialog.close();
    draw();
    if (focused) bubble.focus();
  }

  /** After a reload the panel is as it was, unless it would cover the page. The page keeps the focus. */
  function restore() {
    if (load("panel") === "open" && !FULL_SCREEN.matches) {
      dialog.open = true;
      show();
    } else if (load("panel")) opened();
    draw();
  }

  function markUnread() {
    if (dialog.open) return;
    bubble.classList.add("unread");
    fill(news, labels.unread);
  }

  function clear() {
    bubble.classList.remove("unread");
    for (const node of [stage, news, ...notes]) fill(node);
  }

  dialog.addEventListener("keydown", (event) => event.key === "Escape" && !event.isComposing && close());
  // The page cannot see that these come from a text box, and would take them for its own shortcuts.
  for (const type of ["keydown", "keyup", "keypress"]) dialog.addEventListener(type, (event) => event.stopPropagation());
  FULL_SCREEN.addEventListener("change", () => {
    if (!dialog.open) return;
    dialog.close();
    open();
  });
  // A phone's keyboard covers the page without making it shorter.
  const view = visualViewport;
  for (const type of ["resize", "scroll"]) {
    view?.addEventListener(type, () => {
      dialog.style.setProperty("--visible-height", `${view.height * view.scale}px`);
      dialog.style.setProperty("--visible-top", `${view.scale === 1 ? view.offsetTop : 0}px`);
    });
  }
  return { element, dialog, stage, open, close, focus, restore, markUnread, clear };
}
