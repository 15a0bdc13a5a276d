// The team as a drawing, with the holder lit, and the latest handoffs and tool calls under it.

import { session } from "./api.js";
import { fill, h, icon, redraw, svg } from "./dom.js";
import { badge, REASONS } from "./format.js";

const CROWD = 8; // beyond this, names point outwards
const TANGLE = 40; // beyond this, only the holder's edges are drawn
const RECENT = 7;

function places(team, names) {
  const hub = names.length === 1 || (names.length > 3 && !team.ring.includes(team.entry)) ? team.entry : null;
  const around = [...new Set([...team.ring, ...names])].filter((name) => name !== hub && names.includes(name));
  const crowded = around.length > CROWD;
  const [radius, size] = crowded ? [92, Math.min(12, 205 / around.length)] : [108, around.length > 6 ? 17 : 21];
  const spots = around.map((name, index) => {
    const angle = (2 * Math.PI * index) / around.length - Math.PI / 2;
    return [name, { x: radius * Math.cos(angle), y: radius * Math.sin(angle), angle, size, crowded }];
  });
  return { radius, spots: new Map(hub ? [...spots, [hub, { x: 0, y: 0, size: 21 }]] : spots) };
}

/** Bowed to one side, so that the two directions between a pair stay apart. */
function arrow(from, to, kind) {
  const bend = { x: (from.x + to.x) / 2 + (to.y - from.y) * 0.14, y: (from.y + to.y) / 2 - (to.x - from.x) * 0.14 };
  const rim = ({ x, y, size }) => {
    const share = (size + (size < 13 ? 1 : 5)) / Math.hypot(bend.x - x, bend.y - y);
    return `${x + (bend.x - x) * share} ${y + (bend.y - y) * share}`;
  };
  const d = `M${rim(from)}Q${bend.x} ${bend.y} ${rim(to)}`;
  return svg("path", { class: `edge ${kind}`, d, "marker-end": `url(#tip-${kind})` });
}

function label(name, { y, angle, size, crowded }) {
  const text = name.length > 13 ? `${name.slice(0, 12)}…` : name;
  if (!crowded) return svg("text", { class: "name", y: y < -1 ? -size - 15 : size + 17 }, text);
  const left = Math.cos(angle) < -0.01;
  const transform = `rotate(${(angle * 180) / Math.PI + (left ? 180 : 0)})`;
  return svg("text", { class: `name ${left ? "left" : "right"}`, x: (left ? -1 : 1) * (size + 6), transform }, text);
}

function drawing(team, { names, holder, working, moves, running }) {
  const { radius, spots } = places(team, names);
  const line = (kind) => ({ source, target }) =>
    source !== target && spots.has(source) && spots.has(target) && arrow(spots.get(source), spots.get(target), kind);
  const moved = (edge) => moves.some((move) => move.source === edge.source && move.target === edge.target);
  const edges = team.edges.filter((edge) => !moved(edge) && (team.edges.length <= TANGLE || edge.source === holder));
  const tip = (kind) =>
    svg(
      "marker",
      { id: `tip-${kind}`, viewBox: "0 0 8 8", refX: 6, refY: 4, markerWidth: 8, markerUnits: "userSpaceOnUse",
        markerHeight: 8, orient: "auto" },
      svg("path", { class: `tip ${kind}`, d: "M0 0L8 4L0 8z" }),
    );
  const seat = ([name, spot]) => {
    const agent = team.agents.find((one) => one.name === name);
    const busy = running && (working.length ? working.includes(name) : name === holder);
    const states = ["seat", name === holder && "holder", busy && "busy", agent?.human && "human"].filter(Boolean);
    return svg(
      "g",
      { class: states.join(" "), transform: `translate(${spot.x} ${spot.y})`, "data-agent": name },
      svg("title", {}, agent?.description ? `${name}: ${agent.description}` : name),
      svg("circle", { class: "halo", r: spot.size * 1.3 }),
      svg("circle", { class: "disc", r: spot.size }),
      agent?.human
        ? svg("path", { class: "figure", d: "M0-8a4 4 0 1 0 .01 0M-7 8c1-6.5 13-6.5 14 0",
            transform: `scale(${spot.size / 21})` })
        : spot.size > 10 && svg("text", { class: "initial" }, [...name][0].toUpperCase()),
      label(name, spot),
    );
  };
  const about = `A team of ${names.length}. ${holder} holds the thread.`;
  return svg(
    "svg",
    { class: "ring", viewBox: names.length > 1 ? "-175 -175 350 350" : "-175 -60 350 130", role: "img", "aria-label": about },
    svg("defs", {}, tip("allowed"), tip("taken")),
    names.length > 1 && svg("circle", { class: "orbit", r: radius }),
    edges.map(line("allowed")),
    moves.map(line("taken")),
    [...spots].map(seat),
  );
}

function activity(step) {
  if (step.type === "handoff") {
    const why = REASONS[step.reason];
    return h("li", {}, icon("arrow"), h("span", {}, `${step.source} to ${step.target}`), why && h("small", {}, why));
  }
  return h("li", {}, icon("tool"), h("code", {}, step.tool), h("small", {}, step.outcome ?? "started"));
}

export function ringPanel(live) {
  const { team } = session;
  const [picture, caption, recent] = [h("div"), h("div.holding"), h("ol.activity", { "aria-label": "Latest steps" })];
  let holder, person, moves, steps, workers, names, frame;

  function reset() {
    [holder, moves, steps, workers] = [team.entry, [], [], new Map()];
    // Under `single`, one seat stands for all the agents. Other routings may add a seat of their own.
    const seated = team.routing === "single" ? team.agents.filter((agent) => agent.human) : team.agents;
    names = new Set([team.entry, ...seated.map((agent) => agent.name)]);
  }

  function draw() {
    const state = { names: [...names], holder, moves, working: [...workers.values()], running: live.running };
    redraw(picture, state, () => drawing(team, state));
    const description = team.agents.find((agent) => agent.name === holder)?.description;
    fill(caption, h("p", {}, h("strong", {}, holder), " holds the thread"), description && h("small", {}, description));
    fill(recent, steps.map(activity));
  }

  function take(event) {
    if (event.type === "reset") reset();
    if (event.type === "user" && !live.thread?.status.startsWith("needs_")) moves = [];
    if (event.type === "handoff") {
      if (event.branch) workers.set(event.branch, event.target);
      else holder = event.target;
      const human = team.agents.some((agent) => agent.human && agent.name === event.target);
      if (human || event.reason === "takeover") person = event.target;
      names.add(event.target);
      moves = [...moves.slice(-RECENT), { source: event.source, target: event.target }];
    }
    if (event.type === "message" && event.answer) workers.delete(event.branch);
    if (event.type === "handoff" || event.type === "tool_call") steps = [...steps, { ...event }].slice(-RECENT);
    if (event.type === "tool_result") {
      workers.delete(event.id);
      Object.assign(steps.find((step) => step.id === event.id) ?? {}, { outcome: event.outcome });
    }
    if (event.type === "turn") workers.clear();
    if (event.type === "state" && !live.running && live.thread?.agent) {
      // A supervisor keeps the thread while it waits for a person, but the person is the one who will speak.
      holder = (live.thread.status === "needs_human" && person) || live.thread.agent;
    }
    if (event.type === "user" && team.routing !== "swarm" && live.thread?.status !== "needs_human") holder = team.entry;
    names.add(holder);
  }

  reset();
  draw();
  live.listen((event) => {
    if (event.type === "text") return;
    take(event);
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
  });
  const title = h("div.panel-title", {}, h("h2", {}, "Team"), badge(team.routing));
  return h("aside.team", { "aria-label": "Team" }, title, picture, caption, recent);
}
