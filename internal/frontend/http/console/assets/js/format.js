// Spells figures for people.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const clockTime = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });
const dateAndTime = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });

/** Stands for a figure that is not known. */
export const unknown = "–";

/** @param {number} n */
export const count = (n) => whole.format(n);

/** @param {number} n */
export const short = (n) => compact.format(n);

/** @param {number} n */
export const rate = (n) => (n < 100 ? threeDigits.format(Math.round(n * 10) / 10) : whole.format(n));

/**
 * @param {number} n
 * @param {string} noun
 */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} n */
export function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let unit = 0;
  for (; n >= 1024 && unit < units.length - 1; unit++) n /= 1024;
  return `${(unit === 0 || n >= 1000 ? whole : threeDigits).format(n)} ${units[unit]}`;
}

/** @param {number} n */
export const byteRate = (n) => `${bytes(n)}/s`;

/** @param {number} micros */
export function latency(micros) {
  if (micros < 1e3) return `${threeDigits.format(micros)} µs`;
  return micros < 1e6 ? `${threeDigits.format(micros / 1e3)} ms` : `${threeDigits.format(micros / 1e6)} s`;
}

/** @param {number} seconds */
export function duration(seconds) {
  const [days, hours, minutes] = [seconds / 86400, (seconds / 3600) % 24, (seconds / 60) % 60].map(Math.floor);
  if (days) return `${days} d ${hours} h`;
  if (hours) return `${hours} h ${minutes} min`;
  return minutes ? `${minutes} min` : `${Math.floor(seconds)} s`;
}

/** @param {number} unixMillis */
export const clock = (unixMillis) => clockTime.format(unixMillis);

/** @param {string} iso */
export const moment = (iso) => dateAndTime.format(new Date(iso));

/**
 * Makes a sentence of one of the broker's errors.
 * @param {string} text
 */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");
