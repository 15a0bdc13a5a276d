// @ts-check
// Who is chatting, and in which thread. A site's tabs share that. A signed-in customer's token is never stored.

import { ApiError, api, insist } from "../api.js";
import { labels } from "../chat/labels.js";
import { forgetAll, load, save, storage } from "../saved.js";

/**
 * @typedef {string | null | undefined} Token
 * @typedef {Token | (() => Token | Promise<Token>)} TokenSource
 * @typedef {{user?: string, visitor?: string, thread?: string}} Chatter `visitor` is a visitor's token.
 */

/** @type {(url: string) => TokenSource} */
export const tokenAt = (url) => async () => {
  const response = await fetch(url, { cache: "no-store", credentials: "include" });
  if ([401, 403].includes(response.status)) return null;
  if (!response.ok) throw new Error(`${url} answered ${response.status}.`);
  const text = (await response.text()).trim();
  return text.startsWith("{") ? JSON.parse(text).token : text;
};

/**
 * The server verifies the token. This only tells one user from the next.
 * @param {string} token
 */
function userOf(token) {
  try {
    const { sub } = JSON.parse(atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/")));
    if (sub) return String(sub);
  } catch {
    // The error below says what is wrong.
  }
  throw new Error("The chat's token must be a JWT with a sub. Never put SWARM_TOKEN in a page.");
}

const key = () => `${storage.prefix}chatter`;

/** @returns {Chatter} */
function stored() {
  try {
    return JSON.parse(localStorage.getItem(key()) ?? "{}");
  } catch {
    return {};
  }
}

/** It emits "leave" when all that is shown must go, and "change" when there may be something else to show. */
export class Identity extends EventTarget {
  /** @type {Chatter} */
  chatter = {};
  /** @type {Token} */
  #signed;
  /** @type {TokenSource} */
  #source;
  /** @type {Promise<void> | undefined} */
  #asking;
  /** @type {Promise<void> | undefined} */
  #enrolling;
  #version = 0;

  /** @param {TokenSource} source */
  constructor(source) {
    super();
    this.#source = source;
    addEventListener("storage", (event) => (event.key ?? key()) === key() && this.#followOtherTab());
    addEventListener("pageshow", (event) => event.persisted && this.#followOtherTab());
    // The user may have signed in or out on a page that has no widget.
    document.addEventListener("visibilitychange", () => {
      if (!document.hidden && typeof this.#source === "function") this.#ask(true).catch(() => {}); // `known` asks again.
    });
  }

  get token() {
    return this.#signed ?? this.chatter.visitor;
  }

  /** Resolves once it is known who is here. After a failure, the next call asks again. */
  async known() {
    let asked;
    while (!asked || asked !== this.#asking) await (asked = this.#asking ?? this.#ask(true));
  }

  /** @param {TokenSource} source */
  signIn(source) {
    this.#source = source;
    return this.#ask(true);
  }

  signOut() {
    this.#leave();
    this.remember({});
    return this.signIn(null);
  }

  /**
   * Makes a visitor of someone who has no token. The thread is stored with it, or another tab would choose its own.
   * @param {string} thread
   */
  async enrol(thread) {
    if (this.token) return;
    await (this.#enrolling ??= api("visitors", { method: "POST" })
      .then(({ token }) => void (this.token || this.remember({ visitor: token, thread })))
      .finally(() => (this.#enrolling = undefined)));
  }

  /**
   * Whether a request whose token was refused can be made again. It never is for another user.
   * @param {Token} refused
   */
  async renew(refused) {
    const { user } = this.chatter;
    if (!refused || (refused !== this.token && !user)) return false;
    if (!user) {
      this.remember({});
      save("thread", null);
      this.dispatchEvent(new Event("change"));
      throw new DOMException("The visitor's token has expired, so the chat starts afresh.", "AbortError");
    }
    if (refused === this.token) await this.#ask(true);
    await this.known();
    return user === this.chatter.user && refused !== this.token && userOf(refused) === user;
  }

  /** @param {Chatter} chatter */
  remember(chatter) {
    this.chatter = chatter;
    try {
      if (chatter.user || chatter.visitor) localStorage.setItem(key(), JSON.stringify(chatter));
      else localStorage.removeItem(key());
    } catch {
      // Storage is full or forbidden, so the conversation lasts only as long as the page.
    }
  }

  #leave() {
    [this.#signed, this.chatter] = [undefined, {}];
    this.dispatchEvent(new Event("leave"));
    forgetAll();
  }

  /** This never writes to the shared storage, or two tabs that disagree would answer each other for ever. */
  #followOtherTab() {
    const next = stored();
    if (next.user === this.chatter.user && (next.visitor || !this.chatter.visitor)) {
      this.chatter = next;
      this.dispatchEvent(new Event("change"));
      return;
    }
    this.#leave();
    if (typeof this.#source === "string") this.#source = null;
    this.#ask(false).catch(reportError);
  }

  /** @param {boolean} share */
  #ask(share) {
    const asking = this.#identify(++this.#version, share).catch((error) => {
      if (this.#asking === asking) this.#asking = undefined;
      if (error instanceof ApiError) throw error;
      console.error(error);
      throw new ApiError(0, "unreachable", labels.error_unreachable);
    });
    return (this.#asking = asking);
  }

  /** @type {(version: number, share: boolean) => Promise<void>} */
  #identify = async (version, share) => {
    const token = (typeof this.#source === "function" ? await this.#source() : this.#source) || undefined;
    if (version !== this.#version) return;
    const [user, shared] = [token && userOf(token), stored()];
    const last = shared.user || shared.visitor ? shared : this.chatter;
    if (load("user") && load("user") !== user) this.#leave();
    save("user", user ?? null);
    this.#signed = token;
    let next = last.user === user ? last : { user };
    if (user && last.visitor && !last.user) {
      this.chatter = { user };
      if (await claim(last.visitor)) next = { user, thread: last.thread };
      if (version !== this.#version) return;
    }
    if (share) this.remember(next);
    else this.chatter = next;
    this.dispatchEvent(new Event("change"));
  };
}

/**
 * Whether the visitor's threads are now the customer's. They are not if the visitor's token has expired.
 * @param {string} token
 */
async function claim(token) {
  try {
    await insist("visitors/claim", { body: { token }, renew: false });
    return true;
  } catch (error) {
    if ([400, 404].includes(/** @type {{status: number}} */ (error).status)) return false;
    throw error;
  }
}
