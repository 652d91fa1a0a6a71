// Calls the gateway. A call that needs the key waits for it, and then goes on.

import { askForKey, storedKey, unlock } from "./key.js";

export const BROKEN_CONNECTION = "The connection to the server broke.";

export class Refusal extends Error {
  // Without an `error`, the reply is a proxy's.
  constructor(status, error) {
    super(error?.message ?? `The server did not answer (HTTP ${status}).`);
    this.status = status;
    this.code = error?.code;
    this.param = error?.param;
  }
}

// fetch takes a header's bytes as one character each.
const utf8 = (text) => String.fromCharCode(...new TextEncoder().encode(text));

// The options are fetch's, and `timeoutMs`, which does not count the wait for the key.
export async function call(path, options = {}) {
  const key = storedKey();
  const headers = { Accept: "application/json", ...(key && { Authorization: `Bearer ${utf8(key)}` }), ...options.headers };
  const signal = options.timeoutMs ? AbortSignal.timeout(options.timeoutMs) : options.signal;
  const response = await fetch(path, { ...options, headers, signal }).catch((error) => {
    throw new Error("The server did not answer.", { cause: error });
  });
  if (response.status === 401) {
    await askForKey();
    return call(path, options);
  }
  unlock();
  if (!response.ok) throw new Refusal(response.status, (await response.json().catch(() => null))?.error);
  return response;
}

export async function callForJson(path, options) {
  return (await call(path, options)).json().catch((error) => {
    throw new Error(BROKEN_CONNECTION, { cause: error });
  });
}

export const get = (path, options) => callForJson(path, options);

export const send = (method, path, body, options) => callForJson(path, { method, body: JSON.stringify(body), ...options });
