// @ts-check
// Why a search found a thread.

import { h } from "../dom.js";

const LEAD = 30; // characters before the match: few enough for it to be seen on a phone

/** @param {{match: string, matched: string}} thread */
export function matchOf({ match, matched }) {
  const at = match.indexOf(matched);
  const before = Array.from(match.slice(0, at));
  const lead = (before.length > LEAD ? "…" : "") + before.slice(-LEAD).join("");
  return h("small.match", { dir: "auto" }, lead, matched && h("mark", {}, matched), match.slice(at + matched.length));
}
