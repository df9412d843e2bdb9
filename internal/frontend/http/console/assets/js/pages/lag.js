// How far groups are behind: in each topic, and in each queue of one.

import * as format from "../format.js";
import { Table } from "../table.js";
import { badge, groupLink, heading, link, stack, topicLink } from "../widgets.js";

/** @import { Column, Options } from "../table.js" */
/** @import { Context, Page } from "./index.js" */

/**
 * @typedef {object} Lag
 * @property {string} group
 * @property {string} topic
 * @property {boolean} online
 * @property {boolean} broadcast
 * @property {boolean} has_committed
 * @property {boolean} pop
 * @property {number} lag
 * @property {number} in_flight
 * @property {number} rate
 * @property {boolean} conflict
 */

/** @typedef {{id: number, oldest: number, end: number, progress?: {committed: number, in_flight: number, lag: number}}} Queue */

/**
 * The badges of a group, or of a group in one topic.
 * @param {{online: boolean, lag: number, conflict: boolean, broadcast: boolean}} group
 */
export function groupBadges({ online, lag, conflict, broadcast }) {
  return [
    !online && (lag > 0 ? badge("No member", "warn") : badge("Offline")),
    online && (conflict ? badge("Members disagree", "bad") : badge("Online", "good")),
    broadcast && badge("Broadcast"),
  ];
}

/**
 * A table of lags. It leaves out the column of a group or a topic that its params name.
 * @param {Context} context
 * @param {Partial<Options<Lag>>} options
 */
export function lagTable(context, options) {
  /** @type {Column<Lag>[]} */
  const columns = [
    { title: "Group", sort: "group", cell: (l) => groupLink(l.group) },
    { title: "Topic", sort: "topic", cell: (l) => topicLink(l.topic) },
    { title: "State", cell: (l) => [groupBadges(l), l.pop && badge("POP"), !l.has_committed && !l.broadcast && badge("No commit yet")] },
    { title: "Delivered/s", sort: "rate", isNumber: true, cell: (l) => format.rate(l.rate) },
    { title: "In flight", sort: "in_flight", isNumber: true, cell: (l) => (l.has_committed ? format.count(l.in_flight) : format.unknown) },
    { title: "Lag", sort: "lag", isNumber: true, cell: (l) => (l.has_committed || l.lag > 0 ? link(format.count(l.lag), ["lag", l.group, l.topic]) : format.unknown) },
  ];
  return new Table(context, {
    source: "lags", sort: "-lag", none: "No group subscribes to a topic, or has committed an offset.",
    columns: columns.filter(({ sort }) => !sort || !options.params?.[sort]), ...options,
  });
}

/**
 * @param {Context} context
 * @returns {Page}
 */
export function lagPage(context) {
  const table = lagTable(context, { filter: "Filter by group or topic" });
  return { title: "Lag", needsBroker: true, element: stack(heading(null, "Lag"), table.element), refresh: () => table.refresh() };
}

/** @type {Column<Queue>[]} */
export const queueColumns = [
  { title: "Queue", cell: (q) => String(q.id) },
  { title: "Oldest offset", isNumber: true, cell: (q) => format.count(q.oldest) },
  { title: "Next offset", isNumber: true, cell: (q) => format.count(q.end) },
];

/**
 * @param {Context} context
 * @param {string} group
 * @param {string} topic
 * @returns {Page}
 */
export function queueLagPage(context, group, topic) {
  /** @type {(title: string, name: "committed" | "in_flight" | "lag") => Column<Queue>} */
  const progress = (title, name) => ({ title, isNumber: true, cell: (q) => (q.progress ? format.count(q.progress[name]) : format.unknown) });
  const table = new Table(context, {
    source: "queues", params: { topic, group }, none: "The topic has no queues.",
    columns: [...queueColumns, progress("Committed", "committed"), progress("In flight", "in_flight"), progress("Lag", "lag")],
  });
  const title = `${group} in ${topic}`;
  return {
    title, needsBroker: true, refresh: () => table.refresh(),
    element: stack(heading(link("Lag", ["lag"]), title, link("The group", ["groups", group]), link("The topic", ["topics", topic])), table.element),
  };
}
