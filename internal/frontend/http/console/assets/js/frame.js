// The frame around the pages: the navigation, the node's state, and the banner of a lost broker.

import { byId, el, patch } from "./dom.js";
import * as format from "./format.js";
import { badge } from "./widgets.js";

/** @import { Tone } from "./widgets.js" */

/**
 * @typedef {object} NodeInfo
 * @property {boolean} needs_login If it is true, the rest is missing.
 * @property {string} [user]
 * @property {string} cluster
 * @property {string} broker
 * @property {keyof typeof phases} phase
 * @property {boolean} [has_broker]
 * @property {boolean} [sees_broker]
 */

/** @satisfies {Record<string, {label: string, tone: Tone, explanation: string}>} */
const phases = {
  serving: { label: "Serving", tone: "good", explanation: "" },
  starting: { label: "Starting", tone: "warn", explanation: "It is recovering its log, or waiting for its replicas. Topics and groups appear once it serves clients." },
  following: { label: "Following", tone: "plain", explanation: "It copies another node's log, and serves no clients. Topics, groups and messages are in the console of the leader, which “uringmq cluster” names." },
  reopening: { label: "Reopening", tone: "bad", explanation: "It is opening its store again, after it ran out of disk space." },
  stopping: { label: "Stopping", tone: "warn", explanation: "It is shutting down." },
};

/** @type {number | undefined} */
let lastContact;

/** @param {NodeInfo} node */
export function showNode(node) {
  byId("nav").hidden = node.needs_login;
  byId("sign-out").hidden = !node.user;
  patch(byId("node"), !node.needs_login && [
    el("span", {}, el("span", { class: "muted" }, `${node.cluster} / `), node.broker),
    badge(phases[node.phase].label, phases[node.phase].tone),
    node.user && el("span", { class: "muted" }, node.user),
  ]);
}

/** @param {string} section The first part of the page's path. */
export function markSection(section) {
  for (const link of byId("nav").querySelectorAll("a")) link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
}

/** @param {boolean} isReachable */
export function showContact(isReachable) {
  if (isReachable) lastContact = Date.now();
  byId("main").classList.toggle("stale", !isReachable);
  patch(byId("banner"), !isReachable && el("p", {}, el("strong", {}, "The broker is unreachable. "),
    lastContact !== undefined && `What you see is from ${format.clock(lastContact)}. `, "The console keeps trying."));
  if (!isReachable) byId("node").querySelector(".badge")?.replaceWith(badge("Unreachable", "bad"));
}

/**
 * Returns a title and an explanation of why the node has no topics or groups to show.
 * @param {NodeInfo} node
 * @returns {[string, string]}
 */
export function whyNoBroker({ phase }) {
  return [`This node is ${phase}`, phases[phase].explanation];
}
