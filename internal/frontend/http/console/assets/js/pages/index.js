// Finds the page for a path.

import { empty, link } from "../widgets.js";
import { groupPage, groupsPage } from "./groups.js";
import { lagPage, queueLagPage } from "./lag.js";
import { messagesPage } from "./messages.js";
import { overviewPage } from "./overview.js";
import { replicasPage } from "./replicas.js";
import { topicPage, topicsPage } from "./topics.js";

/** @import { NodeInfo } from "../frame.js" */

/**
 * @typedef {object} Context
 * @property {() => void} refresh Refreshes the page now, and shows any error.
 */

/**
 * @typedef {object} Page
 * @property {string} title
 * @property {HTMLElement} element
 * @property {boolean} [needsBroker] It has nothing to show on a node that serves no clients.
 * @property {(node: NodeInfo) => Promise<unknown>} [refresh] Is called at once, and then every few seconds.
 */

/** @type {Map<string, (context: Context, ...names: string[]) => Page>} A star stands for a name. */
const pages = new Map([
  ["", overviewPage],
  ["topics", topicsPage],
  ["topics/*", topicPage],
  ["groups", groupsPage],
  ["groups/*", groupPage],
  ["lag", lagPage],
  ["lag/*/*", queueLagPage],
  ["messages", messagesPage],
  ["replicas", replicasPage],
]);

/** The broker's rule for names. Whoever writes a link can put no other text into a heading. */
const validName = /^[\w%|+-]{1,255}$/;

/**
 * @param {string[] | null} path
 * @param {Context} context
 * @returns {Page}
 */
export function pageAt(path, context) {
  const [section = "", ...names] = path ?? [];
  const make = pages.get([section, ...names.map(() => "*")].join("/"));
  if (make && path?.every((part) => validName.test(part))) return make(context, ...names);
  return { title: "No such page", element: empty("No such page", "Check the address, or go to the ", link("overview", []), ".") };
}
