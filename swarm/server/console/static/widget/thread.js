// @ts-check
// A customer's thread. Someone without a token causes no request until they write.

import { insist, session, threadPath } from "../api.js";
import { report } from "../dom.js";
import { LiveThread } from "../live.js";

/** @type {{team: object | null}} */
const about = session;

export class CustomerThread extends LiveThread {
  customer = true;
  #identity;
  #start;

  /**
   * @param {string} id
   * @param {import("./identity.js").Identity} identity
   * @param {AbortSignal} signal
   */
  constructor(id, identity, signal) {
    /** @type {PromiseWithResolvers<void>} */
    const { promise: ready, resolve } = Promise.withResolvers();
    super(id, { staff: false, signal, ready });
    // The type checker does not see what the base class assigns.
    this.id = id;
    this.signal = signal;
    this.user = identity.chatter.user;
    this.#identity = identity;
    this.#start = resolve;
  }

  /** Gets a token if there is none, and follows the thread from then on. */
  async begin() {
    await this.#identity.known();
    this.signal.throwIfAborted();
    await this.#identity.enrol(this.id);
    this.signal.throwIfAborted();
    if (!this.#identity.chatter.thread) this.#identity.remember({ ...this.#identity.chatter, thread: this.id });
    about.team ??= await insist("team", { signal: this.signal });
    this.#start();
  }

  /**
   * Unlike in the console, this ends with the thread's signal, so that it is never tried with the next user's token.
   * @param {string} action
   * @param {object} body
   * @param {string} key
   */
  async post(action, body, key) {
    await this.begin();
    const answer = await insist(threadPath(this.id, `/${action}`), { body, key, signal: this.signal });
    if (action === "finish") this.refresh().catch(report); // No event tells a customer that the call has started.
    return answer;
  }
}
