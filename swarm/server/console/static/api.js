// Addresses are relative, so that the console also works under a proxy's prefix.

import { parseExactly } from "./chat/exact.js";
import { labels } from "./chat/labels.js";
import { load, save } from "./saved.js";

const SILENCE_MS = 45_000; // three missed keep-alives
const PASSING = ["thread_busy", "too_many_turns", "too_many_streams", "storage_unavailable", "unreachable"];

/** `team` is the answer of /v1/team, and `signal` ends with the sign-in. It emits "unauthorized", "offline" and "online". */
export const session = Object.assign(new EventTarget(), { team: null, signal: undefined });

/** The widget replaces these. `renew` gets a token that was refused, and says whether there is now another. */
export const connection = { base: "", token: () => load("token"), renew: async (_refused) => false };

export class ApiError extends Error {
  constructor(status, code, message) {
    super(labels[`error_${code}`] ?? message);
    Object.assign(this, { status, code, passing: PASSING.includes(code) });
  }
}

// crypto.randomUUID is missing on plain HTTP off loopback.
export const newId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(10)), (byte) => byte.toString(16).padStart(2, "0")).join("");

export const threadPath = (id, rest = "") => `threads/${encodeURIComponent(id)}${rest}`;
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const backOff = (attempt) => sleep(Math.min(300 * 2 ** attempt, 4000));

function unreachable() {
  session.dispatchEvent(new Event("offline"));
  return new ApiError(0, "unreachable", labels.error_unreachable);
}

/** With `staff` the caller acts as an operator, and otherwise as an end user. A `body` makes it a POST. */
async function request(path, { method, body, query = {}, key, staff, signal, renew = true } = {}) {
  const [headers, token] = [new Headers(), connection.token()];
  if (token) headers.set("authorization", `Bearer ${token}`);
  if (staff) headers.set("x-operator", encodeURIComponent(load("name", "operator").toWellFormed()));
  if (key) headers.set("idempotency-key", key);
  if (body) headers.set("content-type", "application/json");
  const given = Object.entries({ ...query, as: staff || body ? "" : "user" }).filter(([, value]) => value !== "");
  const address = `${connection.base}v1/${path}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
  method ??= body ? "POST" : "GET";
  const options = { method, headers, signal, body: body && JSON.stringify(body), cache: "no-store" };
  const response = await fetch(address, options).catch((error) => {
    throw signal?.aborted ? error : unreachable();
  });
  if (response.status === 401 && renew && (await connection.renew(token))) {
    return request(path, { method, body, query, key, staff, signal, renew: false });
  }
  const error = response.ok ? null : (await response.json().catch(() => null))?.error;
  if (!error && response.status >= 502) throw unreachable(); // a proxy's own page
  session.dispatchEvent(new Event(response.status === 401 ? "unauthorized" : "online"));
  if (response.ok) return response;
  throw new ApiError(response.status, error?.code, error?.message ?? `The server answered ${response.status}.`);
}

export async function api(path, options = {}) {
  const text = await (await request(path, options)).text().catch((error) => {
    throw options.signal?.aborted ? error : unreachable();
  });
  return text ? parseExactly(text) : null;
}

/** Opens the OpenID provider's page, which comes back to this one. */
export async function leaveToSignIn() {
  const { url, attempt } = await api("sign-in/start", { body: { redirect_uri: location.origin + location.pathname } });
  save("sign-in", { attempt, hash: location.hash });
  location.assign(url);
}

/** Resolves to whether the provider has just sent the browser back, and the session's token is now saved. */
export async function finishSigningIn() {
  const [begun, query] = [load("sign-in"), new URLSearchParams(location.search)];
  if (!begun || !(query.has("code") || query.has("error"))) return false;
  save("sign-in", null);
  history.replaceState(null, "", location.pathname + begun.hash);
  if (query.has("error")) throw new ApiError(0, "sign_in_failed", `The provider did not sign you in: ${query.get("error")}.`);
  const body = { attempt: begun.attempt, state: query.get("state") ?? "", code: query.get("code") };
  save("token", (await api("sign-in/finish", { body })).token);
  return true;
}

export const download = async (path, options) => (await request(path, options)).blob();

/** Tries until the server answers. Only for reads, and for writes that have a `key`. */
export async function insist(path, options = {}) {
  for (let attempt = 0; ; attempt++) {
    try {
      return await api(path, options);
    } catch (error) {
      if (!error.passing) throw error;
      await backOff(attempt);
    }
  }
}

/** The events of one connection, until it ends, breaks or goes silent. EventSource cannot send the token's header. */
export async function* stream(path, options) {
  const silence = new AbortController();
  const watch = () => setTimeout(() => silence.abort(), SILENCE_MS);
  let timer = watch();
  try {
    const response = await request(path, { ...options, signal: AbortSignal.any([options.signal, silence.signal]) });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    yield { type: "connected" };
    for (let rest = "", part; !(part = await reader.read()).done; ) {
      clearTimeout(timer);
      timer = watch();
      const lines = (rest + part.value).split("\n");
      rest = lines.pop();
      for (const line of lines) if (line.startsWith("data:")) yield parseExactly(line.slice(5));
    }
  } finally {
    clearTimeout(timer);
    silence.abort();
  }
}

/** Resolves once the tab can be seen. */
export async function visible() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}
