// The page's address, which holds all that a link must bring back: #/groups/billing?lags.sort=-lag.
// It is in the fragment, so the console works under any path that a proxy gives it.

/** Returns the parts of the path, or null if they are not valid. */
export function currentPath() {
  try {
    return location.hash.split("?")[0].split("/").slice(1).filter(Boolean).map(decodeURIComponent);
  } catch {
    return null;
  }
}

function currentParams() {
  const at = location.hash.indexOf("?");
  return new URLSearchParams(at < 0 ? "" : location.hash.slice(at + 1));
}

/** @param {string} name */
export function param(name) {
  return currentParams().get(name) ?? "";
}

/**
 * Changes the address without opening the page anew.
 * @param {Record<string, string>} changes An empty value removes its parameter.
 */
export function setParams(changes) {
  history.replaceState(null, "", href(currentPath() ?? [], { ...Object.fromEntries(currentParams()), ...changes }));
}

/**
 * @param {string[]} path
 * @param {Record<string, string>} [params]
 */
export function href(path, params = {}) {
  const query = String(new URLSearchParams(Object.entries(params).filter(([, value]) => value)));
  return `#/${path.map(encodeURIComponent).join("/")}${query && `?${query}`}`;
}
