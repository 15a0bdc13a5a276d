// @ts-check
// Puts the widget on a page, and keeps it on the conversation of whoever is there.

import { connection, insist, newId, session } from "../api.js";
import { conversationParts } from "../chat/conversation.js";
import { labels } from "../chat/labels.js";
import { button, empty, fill, h, page, report } from "../dom.js";
import { load, save, storage } from "../saved.js";
import { adoptStyles, setColours, setLabels } from "./appearance.js";
import { feedback } from "./feedback.js";
import { Identity, tokenAt } from "./identity.js";
import { panel } from "./panel.js";
import { CustomerThread } from "./thread.js";

/**
 * @typedef {import("./identity.js").TokenSource} TokenSource
 * @typedef {object} Options
 * @property {TokenSource} [token]
 * @property {string} [tokenUrl]
 * @property {string} [title]
 * @property {string} [color]
 * @property {string} [theme]
 * @property {string} [lang]
 * @property {string} [dir]
 * @property {string | Record<string, string>} [labels]
 * @typedef {{open(): void, close(): void, signIn(token: TokenSource): Promise<void>, signOut(): Promise<void>}} Controls
 */

/**
 * @param {CustomerThread} live
 * @param {() => void} told Called when the thread has something new for the customer.
 */
function conversation(live, told) {
  const welcome = empty("chat", labels.welcome, "");
  const { log, box, accept } = conversationParts(live, { before: welcome, after: feedback(live) });
  live.listen((/** @type {import("../chat/conversation.js").ThreadEvent} */ event, /** @type {boolean} */ fresh) => {
    welcome.hidden = live.seq > 0;
    if (fresh && (["message", "shown"].includes(event.type) || event.pending?.length)) told();
  });
  return accept(h("div.pane", {}, log, box));
}

/** @param {Identity} identity */
function createWidget(identity) {
  const view = panel({ opened: want, restart });
  /** @type {CustomerThread | undefined} */
  let live;
  let [shown, wanted, refused, version] = [new AbortController(), false, /** @type {unknown} */ (null), 0];

  function want() {
    wanted = true;
    void update();
  }

  function restart() {
    if (live?.seq) identity.remember({ ...identity.chatter, thread: newId() });
    return update().then(view.focus);
  }

  /** On a new device, a customer goes on with their latest thread. */
  async function chooseThread() {
    const { thread, user } = identity.chatter;
    const latest = !thread && user && (await insist("threads", { query: { limit: 1 } })).data[0]?.thread_id;
    return thread || latest || load("thread") || newId();
  }

  /** @param {Node} content */
  function replace(content) {
    const focused = view.dialog.contains(page.root.activeElement);
    fill(view.stage, content);
    if (focused) view.focus();
  }

  /** @param {string} id */
  function show(id) {
    if (live && live.id !== id) save(`draft:chat:${id}`, load(`draft:chat:${live.id}`));
    save("thread", id);
    shown.abort();
    [shown, refused] = [new AbortController(), null];
    live = new CustomerThread(id, identity, shown.signal);
    replace(conversation(live, view.markUnread));
    return live;
  }

  async function update() {
    if (!wanted) return;
    const mine = ++version;
    try {
      await identity.known();
      const id = await chooseThread();
      if (mine !== version) return;
      // A stream ends when its token is refused, or its visitor signs in.
      const ended = (refused && refused !== identity.token) || live?.user !== identity.chatter.user;
      const current = live && live.id === id && !ended ? live : show(id);
      if (identity.token) current.begin().catch(report);
    } catch (error) {
      if (mine !== version || live) return;
      replace(h("div.empty", {}, h("p", { role: "alert" }, /** @type {Error} */ (error).message), button(labels.retry, update)));
    }
  }

  identity.addEventListener("change", update);
  identity.addEventListener("leave", () => {
    shown.abort();
    [live, version] = [undefined, version + 1];
    view.clear();
  });
  session.addEventListener("unauthorized", () => (refused = identity.token));
  return view;
}

/**
 * @param {string} base The server's address, with a slash at its end.
 * @param {Options} options
 * @returns {Promise<Controls>}
 */
export async function start(base, options) {
  if (!document.body) await new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));
  const host = document.body.appendChild(document.createElement("ringswarm-chat"));
  const root = (page.root = host.attachShadow({ mode: "open" }));
  storage.prefix = `ringswarm ${base} `;
  setLabels(options);
  await adoptStyles(root, base);

  const identity = new Identity(options.token || (options.tokenUrl && tokenAt(options.tokenUrl)));
  Object.assign(connection, { base, token: () => identity.token, renew: identity.renew.bind(identity) });
  const view = createWidget(identity);
  for (const name of /** @type {const} */ (["lang", "dir"])) if (options[name]) view.element.setAttribute(name, options[name]);
  setColours(view.element, options);
  root.append(view.element);
  // Asked at once, even if the panel stays shut, so that what the last user left behind goes.
  const known = identity.known().catch(() => {}); // The panel shows the failure when it opens.
  void known.then(view.restore);
  return { open: view.open, close: view.close, signIn: (token) => identity.signIn(token), signOut: () => identity.signOut() };
}
