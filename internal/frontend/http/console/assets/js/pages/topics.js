// The list of topics, and one topic.

import { get } from "../api.js";
import { el, patch } from "../dom.js";
import * as format from "../format.js";
import { Table } from "../table.js";
import { heading, link, notice, stack, tile, topicLink } from "../widgets.js";
import { lagTable, queueColumns } from "./lag.js";

/** @import { Column } from "../table.js" */
/** @import { Context, Page } from "./index.js" */

/** @typedef {{name: string, queues: number, messages: number, rate: number, byte_rate: number, groups: number, lag: number}} Topic */
/** @typedef {Topic & {read_queues: number, write_queues: number, readable: boolean, writable: boolean}} TopicInfo */

/** @type {Column<Topic>[]} */
const columns = [
  { title: "Topic", sort: "name", cell: (t) => topicLink(t.name) },
  { title: "Queues", sort: "queues", isNumber: true, cell: (t) => format.count(t.queues) },
  { title: "Messages", sort: "messages", isNumber: true, cell: (t) => format.count(t.messages) },
  { title: "Sent/s", sort: "rate", isNumber: true, cell: (t) => format.rate(t.rate) },
  { title: "Throughput", sort: "byte_rate", isNumber: true, cell: (t) => format.byteRate(t.byte_rate) },
  { title: "Groups", sort: "groups", isNumber: true, cell: (t) => format.count(t.groups) },
  { title: "Largest lag", sort: "lag", isNumber: true, cell: (t) => (t.groups ? format.count(t.lag) : format.unknown) },
];

/**
 * @param {Context} context
 * @returns {Page}
 */
export function topicsPage(context) {
  const table = new Table(context, {
    source: "topics", columns, sort: "name", filter: "Filter topics", none: "There are no topics, or none that you may see.",
    show: { "": "Applications' topics", all: "With retry, dead-letter and system topics" },
  });
  return { title: "Topics", needsBroker: true, element: stack(heading(null, "Topics"), table.element), refresh: () => table.refresh() };
}

/**
 * @param {Context} context
 * @param {string} topic
 * @returns {Page}
 */
export function topicPage(context, topic) {
  const notices = stack();
  const tiles = el("dl", { class: "tiles" });
  const lags = lagTable(context, { title: "Groups", params: { topic }, limit: 20, none: "No group that you may see reads this topic." });
  const queues = new Table(context, {
    title: "Queues", source: "queues", params: { topic }, limit: 20, none: "The topic has no queues.",
    columns: [...queueColumns, { title: "Messages", isNumber: true, cell: (q) => format.count(q.end - q.oldest) }],
  });

  async function refreshFigures() {
    /** @type {TopicInfo} */
    const t = await get("topic", { topic });
    patch(notices,
      !t.writable && notice("warn", "The topic's permission refuses sends."),
      !t.readable && notice("warn", "The topic's permission refuses consumers."),
      (t.read_queues !== t.queues || t.write_queues !== t.queues) &&
        notice("warn", `Producers write to ${format.count(t.write_queues)} of its queues, and consumers read ${format.count(t.read_queues)}.`));
    patch(tiles, tile("Messages", format.count(t.messages)), tile("Sent", format.rate(t.rate), "msg/s"),
      tile("Throughput", format.byteRate(t.byte_rate)), tile("Queues", format.count(t.queues)));
  }

  return {
    title: topic, needsBroker: true,
    element: stack(heading(link("Topics", ["topics"]), topic, link("Find a message", ["messages"], { topic })), notices, tiles, lags.element, queues.element),
    refresh: () => refreshFigures().then(() => Promise.all([lags.refresh(), queues.refresh()])),
  };
}
