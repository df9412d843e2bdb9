// Calls the broker, as the user who has signed in.

const tokenKey = "uringmq.token";
const timeoutMillis = 8000;

/** No response has come from the broker. */
export class Unreachable extends Error {}

/** The broker has responded with an error. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Holds the token where the browser allows no storage, until the page is left. */
let unstoredToken = "";

function loadToken() {
  try {
    return localStorage.getItem(tokenKey) ?? unstoredToken;
  } catch {
    return unstoredToken;
  }
}

/** @param {string} token */
function saveToken(token) {
  try {
    if (token) localStorage.setItem(tokenKey, token);
    else localStorage.removeItem(tokenKey);
    unstoredToken = "";
  } catch {
    unstoredToken = token;
  }
}

/**
 * @param {string} path
 * @param {string} authorization
 */
async function call(path, authorization) {
  let response, text;
  try {
    response = await fetch(`console/api/${path}`, {
      headers: authorization ? { Authorization: authorization } : {},
      signal: AbortSignal.timeout(timeoutMillis),
    });
    text = await response.text();
  } catch (cause) {
    throw new Unreachable("no response", { cause });
  }
  const isJSON = response.headers.get("Content-Type") === "application/json";
  if (isJSON && response.ok) return JSON.parse(text);
  if (isJSON) throw new Refusal(response.status, JSON.parse(text).error);
  // The guards respond in plain text. Anything else comes from a proxy that cannot reach the broker.
  throw response.status === 403 ? new Refusal(response.status, text.trim()) : new Unreachable(`status ${response.status}`);
}

/**
 * @param {string} name
 * @param {Record<string, string | number>} [params] Those that are empty are left out.
 */
export function get(name, params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value !== "").map(([key, value]) => [key, String(value)]));
  const token = loadToken();
  return call(`${name}?${query}`, token && `Bearer ${token}`);
}

/**
 * Exchanges a secret for a token, and keeps only that.
 * @param {string} accessKey
 * @param {string} secretKey
 */
export async function signIn(accessKey, secretKey) {
  const bytes = new TextEncoder().encode(`${accessKey}:${secretKey}`);
  saveToken((await call("login", `Basic ${btoa(String.fromCharCode(...bytes))}`)).token);
}

export function signOut() {
  saveToken("");
}
