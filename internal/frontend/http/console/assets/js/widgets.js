// The small parts that pages share.

import { el } from "./dom.js";
import { href } from "./route.js";

/** @import { Child } from "./dom.js" */
/** @typedef {"good" | "warn" | "bad" | "plain"} Tone */

/**
 * @param {string} text
 * @param {Tone} [tone]
 */
export const badge = (text, tone = "plain") => el("span", { class: `badge ${tone}` }, text);

/**
 * @param {Tone} tone
 * @param {...Child} content
 */
export const notice = (tone, ...content) => el("p", { class: `notice ${tone}` }, content);

/**
 * Says why there is nothing to show.
 * @param {string} title
 * @param {...Child} explanation
 */
export const empty = (title, ...explanation) => el("div", { class: "card empty" }, el("h2", {}, title), el("p", {}, explanation));

/**
 * One figure, for a list of the class "tiles".
 * @param {string} label
 * @param {string} value
 * @param {string} [unit]
 */
export const tile = (label, value, unit) =>
  el("div", { class: "card tile" }, el("dt", {}, label), el("dd", {}, value, unit && el("small", {}, unit)));

/**
 * @param {Child} above
 * @param {string} title
 * @param {...Child} actions
 */
export const heading = (above, title, ...actions) =>
  el("div", { class: "heading" }, el("div", {}, above && el("p", { class: "muted" }, above), el("h1", {}, title)), el("div", { class: "actions" }, actions));

/** @param {...Child} parts */
export const stack = (...parts) => el("div", { class: "stack" }, parts);

/**
 * @param {string} label
 * @param {HTMLInputElement} input
 */
export const field = (label, input) => el("label", { class: "field" }, el("span", {}, label), input);

/**
 * @param {string} label
 * @param {Record<string, string>} options Their labels by value.
 * @param {string} chosen
 * @param {(value: string) => void} onChange
 */
export function select(label, options, chosen, onChange) {
  const element = el("select", { "aria-label": label },
    Object.entries(options).map(([value, text]) => el("option", { value, selected: value === chosen }, text)));
  element.addEventListener("change", () => onChange(element.value));
  return element;
}

/**
 * @param {string} text
 * @param {string[]} path
 * @param {Record<string, string>} [params]
 */
export const link = (text, path, params) => el("a", { href: href(path, params) }, text);

/** @param {string} name */
export const topicLink = (name) => link(name, ["topics", name]);

/** @param {string} name */
export const groupLink = (name) => link(name, ["groups", name]);
