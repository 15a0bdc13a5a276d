// Markdown as nodes. HTML stays text, and an image is a link. Spans and nesting are bounded, since a model writes this.

import { h } from "./dom.js";

const MAX_DEPTH = 8;
const MAX_CHARACTERS = 100_000;
const FENCE = /^\s*(`{3,}|~{3,})([^`]*)$/;
const HEADING = /^ {0,3}(#{1,6})\s+(.*)/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)([-*+]|\d{1,9}[.)]) +/;
const INLINE = new RegExp(
  [
    /\\(?<escaped>[!-\/:-@\[-`\{-~])/,
    /(?<ticks>`{1,3})(?<code>[^`].{0,1000}?)\k<ticks>(?!`)/,
    /(?<image>!?)\[(?<label>[^\]\n]{0,300})\]\((?<target>(?:[^\s()]|\([^\s()]{0,99}\)){1,2000})(?: "[^"\n]{0,200}")?\)/,
    /(?<mark>\*{2,3}|~~)(?=[^\s*])(?<marked>.{0,1000}?\S)\k<mark>(?!\*)/,
    /\*(?=[^\s*])(?<starred>(?:\*\*[^*\n]{1,200}\*\*|[^*\n]){1,1000}?)(?<!\s)\*(?!\*)/,
    /(?<![\p{L}\p{N}_])(?<bar>_{1,3})(?=[^\s_])(?<barred>.{0,1000}?\S)\k<bar>(?![\p{L}\p{N}_])/,
    /(?<address>https?:\/\/[^\s<>]{0,2000}[^\s<>.,;:!?'")\]*])/,
    /(?<newline>\n)/,
  ].map((pattern) => pattern.source).join("|"),
  "gu",
);

export function markdown(text) {
  if (text.length > MAX_CHARACTERS) return h("p.verbatim", {}, text);
  return blocks(text.split(/\r\n?|\n/).map((line) => line.replace(/^\t+/, (tabs) => "    ".repeat(tabs.length))), 0);
}

function link(target, label) {
  if (!/^(https?:\/\/|mailto:)/i.test(target)) return label;
  return h("a", { href: target, title: target, target: "_blank", rel: "noopener noreferrer" }, label);
}

function inline(text, depth = 0) {
  if (depth > MAX_DEPTH) return text;
  const nodes = [];
  let done = 0;
  for (const match of text.matchAll(INLINE)) {
    nodes.push(text.slice(done, match.index), span(match.groups, depth + 1));
    done = match.index + match[0].length;
  }
  return [nodes, text.slice(done)];
}

function span({ escaped, code, image, label, target, mark, marked, starred, bar, barred, address }, depth) {
  if (escaped) return escaped;
  if (code) return h("code", {}, code);
  if (image) return link(target, `Image: ${label || target}`);
  if (target) return link(target, !label || label.includes("://") ? label || target : inline(label, depth));
  if (address) return link(address, address);
  if (!(marked ?? starred ?? barred)) return h("br");
  const inner = inline(marked ?? starred ?? barred, depth);
  if (mark === "~~") return h("del", {}, inner);
  const weight = (mark ?? bar ?? "*").length;
  return weight === 1 ? h("em", {}, inner) : h("strong", {}, weight === 3 ? h("em", {}, inner) : inner);
}

/** Each reader gives a node and the index of the line after it, or nothing if the block is not of its kind. */
function blocks(lines, depth) {
  if (depth > MAX_DEPTH) return h("p", {}, lines.join("\n"));
  const nodes = [];
  for (let at = 0; at < lines.length; ) {
    let read = lines[at].trim() ? null : [null, at + 1];
    for (const reader of [fenced, heading, rule, quote, list, table, paragraph]) read ||= reader(lines, at, depth);
    nodes.push(read[0]);
    at = read[1];
  }
  return nodes;
}

function end(lines, from, goesOn) {
  while (from < lines.length && goesOn(lines[from], from)) from++;
  return from;
}

function fenced(lines, at) {
  const fence = lines[at].match(FENCE)?.[1];
  if (!fence) return null;
  const last = end(lines, at + 1, (line) => !(line.trim().startsWith(fence) && /^[`~]+$/.test(line.trim())));
  return [h("pre", { tabindex: 0 }, h("code", {}, lines.slice(at + 1, last).join("\n"))), last + 1];
}

function heading(lines, at) {
  const match = lines[at].match(HEADING);
  return match && [h(`h${Math.min(match[1].length + 2, 6)}`, {}, inline(match[2])), at + 1];
}

const rule = (lines, at) => RULE.test(lines[at]) && [h("hr"), at + 1];

function quote(lines, at, depth) {
  const last = end(lines, at, (line) => QUOTE.test(line));
  const inner = lines.slice(at, last).map((line) => line.replace(QUOTE, ""));
  return last > at && [h("blockquote", {}, blocks(inner, depth + 1)), last];
}

function list(lines, at, depth) {
  const first = lines[at].match(ITEM);
  if (!first) return null;
  const numbered = (match) => /\d/.test(match[2]);
  const items = [];
  for (let item; (item = lines[at]?.match(ITEM)) && numbered(item) === numbered(first); ) {
    const last = end(lines, at + 1, (line) => !line.trim() || line.search(/\S/) >= item[1].length + 2);
    const unindent = (line) => line.slice(Math.min(item[0].length, Math.max(0, line.search(/\S/))));
    const inner = [lines[at].slice(item[0].length), ...lines.slice(at + 1, last).map(unindent)];
    items.push(h("li", {}, blocks(inner, depth + 1)));
    at = last;
  }
  return [numbered(first) ? h("ol", { start: parseInt(first[2], 10) }, items) : h("ul", {}, items), at];
}

const cells = (line) => line.trim().replace(/^\||(?<!\\)\|$/g, "").split(/(?<!\\)\|/).map((cell) => cell.trim());

const startsTable = (lines, at) =>
  lines[at].includes("|") && lines[at + 1]?.includes("|") && cells(lines[at + 1]).every((cell) => /^:?-+:?$/.test(cell));

function table(lines, at) {
  if (!startsTable(lines, at)) return null;
  const sides = cells(lines[at + 1]).map((cell) => cell.endsWith(":") && (cell.startsWith(":") ? "centre" : "number"));
  const row = (tag, line) => h("tr", {}, cells(line).map((cell, n) => h(tag, { class: sides[n] }, inline(cell))));
  const last = end(lines, at + 2, (line) => line.includes("|"));
  const body = h("tbody", {}, lines.slice(at + 2, last).map((line) => row("td", line)));
  return [h("div.scrolls", {}, h("table", {}, h("thead", {}, row("th", lines[at])), body)), last];
}

function paragraph(lines, at) {
  const starts = (line) => [FENCE, HEADING, RULE, QUOTE, ITEM].some((pattern) => pattern.test(line));
  const last = end(lines, at + 1, (line, n) => line.trim() && !starts(line) && !startsTable(lines, n));
  return [h("p", {}, inline(lines.slice(at, last).join("\n"))), last];
}
