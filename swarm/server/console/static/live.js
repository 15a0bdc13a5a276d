import { backOff, insist, session, stream, threadPath, visible } from "./api.js";
import { report } from "./dom.js";

const MOVES_ON = ["user", "event", "message", "handoff", "tool_call", "tool_result"];

/**
 * A thread as it happens. Listeners get every event of the server's, with `fresh` false for those of the past, and:
 * "reset" (forget all events), "state" (`thread` was read again), "interrupted" and "resumed" (the connection).
 */
export class LiveThread {
  thread = null; // null while the thread does not exist
  loaded = false;
  running = false;
  seq = 0;
  address = ""; // of the view in which something was last sent
  #listeners = [];
  #reads = 0;

  /** Nothing is read before the promise `ready`, if there is one, is kept. */
  constructor(id, { staff, signal, ready }) {
    Object.assign(this, { id, staff, signal });
    Promise.resolve(ready).then(() => this.#run()).catch(report);
  }

  listen(listener) {
    this.#listeners.push(listener);
  }

  /** Takes effect once, however often the connection makes it try. Leaving the view does not stop it, but signing out does. */
  post(action, body, key) {
    this.address = location.hash;
    return insist(threadPath(this.id, `/${action}`), { body, key, staff: this.staff, signal: session.signal });
  }

  async refresh() {
    const read = ++this.#reads;
    const thread = await this.#get("");
    if (read !== this.#reads) return;
    if (!thread || thread.seq >= this.seq) this.running = thread?.status === "running";
    Object.assign(this, { thread, loaded: true });
    this.#tell({ type: "state" }, true);
  }

  async #get(rest, query) {
    try {
      return await insist(threadPath(this.id, rest), { query, staff: this.staff, signal: this.signal });
    } catch (error) {
      if (error.status === 404) return null;
      throw error;
    }
  }

  async #replay() {
    const past = await this.#get("/events", { follow: "false", markdown: "true" });
    this.seq = 0;
    this.#tell({ type: "reset" }, false);
    for (const event of past?.data ?? []) this.#take(event, false);
    await this.refresh();
  }

  async #run() {
    await this.#replay();
    for (let failures = 0; !this.signal.aborted; ) {
      // A browser has six connections to a server for all its tabs, so a hidden tab gives its own up.
      await visible();
      const hidden = new AbortController();
      document.addEventListener("visibilitychange", () => hidden.abort(), { signal: hidden.signal });
      const signal = AbortSignal.any([this.signal, hidden.signal]);
      const options = { query: { after: this.seq, markdown: "true" }, staff: this.staff, signal };
      try {
        for await (const event of stream(threadPath(this.id, "/events"), options)) {
          if (event.type === "undo") {
            hidden.abort(); // the replay moves the position, so the stream starts again from there
            await this.#replay();
            break;
          } else if (event.type !== "connected") {
            this.#take(event, true);
          } else if (failures) {
            failures = 0;
            await this.refresh();
            this.#tell({ type: "resumed" }, true);
          }
        }
      } catch (error) {
        if (error.status >= 400 && error.status < 500 && !error.passing) throw error;
      }
      const broken = !signal.aborted;
      hidden.abort();
      this.#tell({ type: "interrupted" }, true);
      if (broken) {
        session.dispatchEvent(new Event("offline"));
        await backOff(failures++);
      }
    }
  }

  #take(event, fresh) {
    if (event.seq < this.seq) return;
    this.seq = event.seq || this.seq;
    if (event.type === "turn") this.running = false;
    else if (MOVES_ON.includes(event.type)) this.running = true;
    this.#tell(event, fresh);
    const tookMail = ["user", "event"].includes(event.type) && this.thread?.mailbox.length;
    if (fresh && (event.type === "turn" || tookMail || (event.seq && !this.thread))) this.refresh().catch(report);
  }

  #tell(event, fresh) {
    if (!this.signal.aborted) for (const listener of this.#listeners) listener(event, fresh);
  }
}
