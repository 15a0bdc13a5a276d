import { h } from "./dom.js";

export const STATUSES = {
  running: ["Running", "accent"],
  done: ["Done", "good"],
  needs_human: ["With staff", "warn"],
  needs_approval: ["Needs approval", "warn"],
  needs_input: ["Needs an answer", "warn"],
  limited: ["Hit a limit", "neutral"],
  blocked: ["Blocked", "bad"],
  failed: ["Failed", "bad"],
  cancelled: ["Stopped", "neutral"],
  abandoned: ["Abandoned", "neutral"],
};

export const REASONS = {
  queued: "queued",
  delegation: "delegated",
  fast: "fast routing",
  fallback: "fallback",
  hand_back: "handed back",
  takeover: "taken over",
};

export const badge = (text, tone = "neutral") => h(`span.badge.${tone}`, {}, text);
export const statusBadge = (status) => badge(...(STATUSES[status] ?? [status]));
export const count = (number) => number?.toLocaleString("en") ?? "–";
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const money = (dollars) => (dollars == null ? "–" : `$${dollars.toFixed(dollars < 1 ? 4 : 2)}`);
export const plain = (value) => (typeof value === "string" ? value : JSON.stringify(value));
export const titleOf = (row) => row.title || row.thread_id;

export const callText = (tool, given) =>
  `${tool}(${Object.entries(given ?? {}).map(([name, value]) => `${name}=${JSON.stringify(value)}`).join(", ")})`;

export const pairs = (values) =>
  h("dl.pairs", {}, Object.entries(values).map(([name, value]) => [h("dt", {}, name), h("dd", {}, plain(value))]));

export function duration(seconds) {
  if (seconds == null) return "";
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 60 ? `${seconds.toFixed(1)} s` : roughly(seconds);
}

function roughly(seconds) {
  const minutes = Math.floor(seconds / 60);
  if (minutes < 1) return `${Math.max(0, Math.floor(seconds))} s`;
  if (minutes < 60) return `${minutes} min`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)} h ${minutes % 60} min` : `${Math.floor(minutes / 1440)} d`;
}

function tick(node) {
  const text = roughly((Date.now() - Date.parse(node.dateTime)) / 1000) + node.dataset.suffix;
  if (node.textContent !== text) node.textContent = text;
  return node;
}

/** The time since a moment, which goes on counting. */
export const since = (time, suffix = "") =>
  tick(h("time", { datetime: time, title: new Date(time).toLocaleString(), "data-suffix": suffix }));

export const startClocks = () => setInterval(() => document.querySelectorAll("time[data-suffix]").forEach(tick), 1000);

export const clock = (time) =>
  time && h("time", { datetime: time }, new Date(time).toLocaleTimeString([], { timeStyle: "short" }));
