// @ts-check
// The documents that an answer cites.

import { h } from "../dom.js";
import { labels } from "./labels.js";

/** @typedef {{number: number, title?: string, url?: string, passage?: string}} Source */

/** @param {Source} source */
function item({ number, title, url = "", passage }) {
  const name = h("bdi", {}, title || url);
  const link = /^https?:\/\//i.test(url) && h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, name);
  const quote = h("blockquote.verbatim", { dir: "auto" }, passage);
  return h("li", {}, `[${number}] `, link || name, passage && h("details", {}, h("summary", {}, labels.passage), quote));
}

/** @param {Source[] | undefined} cited */
export const sources = (cited) => (cited?.length ? h("ul.sources", { "aria-label": labels.sources }, cited.map(item)) : null);
