// Calls the gateway. A call that needs the key waits for it, and then goes on.

import { askForKey, storedKey, unlock } from "./key.js";

export class Refusal extends Error {
  constructor(status, error) {
    super(error?.message ?? `HTTP ${status}`);
    this.status = status;
    this.param = error?.param;
  }
}

export async function call(path, options = {}) {
  const key = storedKey();
  const headers = { Accept: "application/json", ...(key && { Authorization: `Bearer ${key}` }), ...options.headers };
  const response = await fetch(path, { ...options, headers }).catch((error) => {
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

export const get = async (path) => (await call(path)).json();

export async function send(method, path, body, options = {}) {
  return (await call(path, { method, body: JSON.stringify(body), ...options })).json();
}
