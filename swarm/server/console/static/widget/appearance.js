// @ts-check
// The widget's words, colours and style sheets.

import { labels } from "../chat/labels.js";

const SHEETS = ["base.css", "conversation.css", "widget/widget.css"];
/** @type {Record<string, string>} */
const THEMES = { light: "light", dark: "dark", auto: "light dark" };
const FOR_CUSTOMERS = {
  title: "Chat with us",
  open: "Open the chat",
  close: "Close the chat",
  unread: "New message",
  restart: "New conversation",
  welcome: "How can we help?",
  retry: "Try again",
  offline: "The connection is lost. Reconnecting…",
  helpful: "This helped",
  notHelpful: "This did not help",
  comment: "Tell us more (optional)",
  sendComment: "Send feedback",
  thanks: "Thank you for your feedback.",
  mailbox: "Messages that wait",
  retrying: "Still working",
  stalled: "This is taking longer than usual.",
  failed: "Something went wrong on our side.",
  stopped: "Stopped.",
  error_unreachable: "The chat cannot be reached just now. Please try again.",
  error_invalid_api_key: "Your sign-in has expired. Please reload the page.",
  error_no_visitors: "Please sign in to chat with us.",
};

/** @param {import("./main.js").Options} options */
export function setLabels({ title, labels: given = {} }) {
  Object.assign(labels, FOR_CUSTOMERS, title && { title });
  for (const [name, text] of Object.entries(typeof given === "string" ? JSON.parse(given) : given)) {
    if (name in labels || name.startsWith("error_")) labels[name] = String(text);
    else console.error(`The chat has no label "${name}". It has ${Object.keys(labels).join(", ")}.`);
  }
}

/**
 * @param {HTMLElement} widget
 * @param {import("./main.js").Options} options
 */
export function setColours(widget, { color, theme = "light" }) {
  if (!THEMES[theme]) console.error(`The chat's theme is light, dark or auto, not "${theme}".`);
  widget.style.colorScheme = THEMES[theme] ?? "light";
  if (color && CSS.supports("color", color)) widget.style.setProperty("--accent-fill", color);
  else if (color) console.error(`The chat's color, "${color}", is not a CSS colour.`);
}

/**
 * A sheet that a script builds needs nothing of a page's style-src.
 * @param {ShadowRoot} root
 * @param {string} base
 */
export async function adoptStyles(root, base) {
  const texts = await Promise.all(SHEETS.map(async (name) => (await fetch(`${base}console/${name}`)).text()));
  const sheet = await new CSSStyleSheet().replace(":host { all: initial !important; }");
  root.adoptedStyleSheets = [sheet];
  // A rem follows the page's font size even in a shadow root. The host, once reset, has the reader's own size.
  const size = parseFloat(getComputedStyle(root.host).fontSize) || 16;
  await sheet.replace(texts.join("\n").replace(/([\d.]+)rem\b/g, (_, rems) => `${rems * size}px`));
}
