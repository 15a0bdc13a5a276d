// @ts-check
// Builds the tree that the server has parsed from an agent's Markdown.

import { fill, h } from "../dom.js";

/** @typedef {string | {tag: string, children: Part[], href?: string, start?: number, align?: string}} Part */

/** @type {Record<string, string>} The page's own headings come first. */
const SELECTORS = { h1: "h3", h2: "h4", h3: "h5", h4: "h6", h5: "h6" };
/** @type {Record<string, string>} */
const SIDES = { right: "number", center: "centre" };

/** @type {(part: Part, dir?: string) => Node | string} */
function build(part, dir) {
  if (typeof part === "string") return part;
  const { tag, href, start, align = "" } = part;
  const children = part.children.map((child) => build(child));
  if (tag === "a") return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, children);
  if (tag === "pre") return h("pre", { tabindex: 0, dir: "ltr" }, children);
  if (tag === "table") return h("div.scrolls", { tabindex: 0, dir }, h("table", {}, children));
  return h(SELECTORS[tag] ?? tag, { start, dir, class: SIDES[align] }, children);
}

/** @param {Part[]} tree */
export const blocks = (tree) => tree.map((part) => build(part, "auto"));

/** @param {Part[]} tree */
export const prose = (tree) => h("div.body.prose", {}, blocks(tree));

/** A reply as it is written. Text that the server has yet to parse follows the last block, as it was typed. */
export function growingProse() {
  const [body, unparsed] = [prose([]), new Text()];
  let written = "";

  /** @param {{text: string, markdown?: Part[]}} piece */
  function add({ text, markdown }) {
    written += text;
    if (!markdown) return unparsed.appendData(text);
    unparsed.data = written.slice(written.trimEnd().length); // Parsing drops the space before the next word.
    fill(body, blocks(markdown));
    ([...body.querySelectorAll("p, h3, h4, h5, h6, pre > code, th, td")].at(-1) ?? body).append(unparsed);
  }

  return { body, add };
}
