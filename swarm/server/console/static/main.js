// Signing in, the menu, and the view that the address names.

import { api, insist, session } from "./api.js";
import { undelivered } from "./chat/undelivered.js";
import { ask, button, empty, field, fill, h, icon, rescueFocus } from "./dom.js";
import { startClocks } from "./format.js";
import { currentRoute, href } from "./routes.js";
import { forgetAll, load, save } from "./saved.js";
import { chat } from "./views/chat.js";
import { inbox } from "./views/inbox.js";
import { memory } from "./views/memory.js";
import { signIn } from "./views/sign-in.js";
import { stats } from "./views/stats.js";
import { threads } from "./views/threads.js";
import { waiting, watchInbox } from "./waiting.js";

/**
 * A view is {name, title, icon, create}, with `staff` or `when(team)` if it is not for everyone. `create(signal)` gives
 * {element, open}, and `open(id, signal)` is called for each address within the view. Each signal is aborted when its
 * view, or its address, is left.
 */
const VIEWS = [chat, inbox, threads, memory, stats];
const app = document.getElementById("app");
let signedIn = new AbortController();

async function rename(label) {
  const input = h("input", { value: load("name", ""), maxlength: 100, autocomplete: "name" });
  const hint = h("p", {}, "It is recorded with your replies and decisions, unless your token has a name of its own.");
  if (!(await ask("Your name", [hint, field("Name", input)], "Save"))) return;
  const before = load("name");
  save("name", input.value.replace(/\s+/g, " ").trim() || null);
  await api("team", { staff: true }).catch((error) => {
    if (error.status !== 400) return;
    save("name", before); // Every later request would be refused too.
    throw new Error("That name has a character that cannot be printed, so it was not saved.");
  });
  label.textContent = load("name", "Your name");
}

/** Leaves nothing for the next person who signs in. */
function forgetSession() {
  signedIn.abort();
  forgetAll();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  for (const notes of [undelivered, ...document.querySelectorAll("#toasts, #announcer")]) fill(notes);
}

function signOut() {
  forgetSession();
  history.replaceState(null, "", location.pathname);
  start();
}

function shell(signal) {
  const { team } = session;
  const views = VIEWS.filter((view) => view.when?.(team) ?? (team.operator || !view.staff));
  const tally = h("span.tally");
  const links = views.map((view) =>
    h("a", { href: href(view.name) }, icon(view.icon), h("span", {}, view.title), view === inbox && tally));
  const name = h("span.wide", {}, load("name", "Your name"));
  const banner = h("div.banner", { role: "status" });
  const main = h("main");
  let [shown, inView, atAddress] = [null, new AbortController(), new AbortController()];

  function entitle() {
    const open = team.operator ? (waiting.counts ? waiting.counts.all + waiting.counts.feedback : 0) : 0;
    tally.textContent = open > 99 ? "99+" : open || "";
    document.title = `${open ? `(${tally.textContent}) ` : ""}${shown.view.title} · ${team.name}`;
  }

  function route() {
    const { view: wanted, id } = currentRoute();
    const view = views.find((one) => one.name === wanted) ?? views[0];
    atAddress.abort();
    atAddress = new AbortController();
    if (view !== shown?.view) {
      inView.abort();
      inView = new AbortController();
      shown = { view, ...view.create(AbortSignal.any([signal, inView.signal])) };
      fill(main, shown.element);
    }
    links.forEach((link, index) => (link.ariaCurrent = views[index] === view ? "page" : null));
    shown.open(view.name === wanted ? id : "", AbortSignal.any([signal, atAddress.signal]));
    entitle();
  }

  const skip = button("Skip to the content", () => main.querySelector("[tabindex='-1']")?.focus(), "skip");
  const account = [
    team.operator && h("a.button.quiet", { href: "widget", "aria-label": "Widget" }, icon("chat"), h("span.wide", {}, "Widget")),
    team.operator && button([icon("person"), name], () => rename(name), "quiet"),
    team.tokens && button([icon("leave"), h("span.wide", {}, "Sign out")], signOut, "quiet"),
  ];
  const brand = h("div.brand", {}, h("img", { src: "console/logo.svg", alt: "" }), h("strong", {}, team.name));
  const menu = views.length > 1 && h("nav", { "aria-label": "Views" }, links);
  fill(app, h("header.top", {}, skip, brand, menu, h("div.account", {}, account)), banner, undelivered, main);
  route();
  addEventListener("hashchange", () => {
    route();
    rescueFocus();
  }, { signal });
  const lost = "The connection is lost. Reconnecting; what you have written is kept.";
  session.addEventListener("offline", () => banner.textContent || fill(banner, lost), { signal });
  session.addEventListener("online", () => fill(banner), { signal });
  session.addEventListener("unauthorized", start, { signal });
  waiting.addEventListener("change", entitle, { signal });
  if (team.operator) watchInbox(signal);
}

async function start() {
  signedIn.abort();
  const { signal } = (signedIn = new AbortController());
  session.signal = signal;
  try {
    session.team = await insist("team", { signal });
  } catch (error) {
    if (signal.aborted) return;
    if (error.status !== 401) return fill(app, empty("clock", "The console cannot start", error.message));
    const refused = Boolean(load("token"));
    if (refused) forgetSession();
    return signIn(app, refused, start);
  }
  shell(signal);
}

startClocks();
start();
