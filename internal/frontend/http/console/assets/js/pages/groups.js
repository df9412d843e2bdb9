// The list of consumer groups, and one group.

import { get, Refusal } from "../api.js";
import { el, patch } from "../dom.js";
import * as format from "../format.js";
import { Table } from "../table.js";
import { badge, groupLink, heading, link, notice, stack, tile, topicLink } from "../widgets.js";
import { groupBadges, lagTable } from "./lag.js";

/** @import { Column } from "../table.js" */
/** @import { Context, Page } from "./index.js" */

/** @typedef {{name: string, members: number, online: boolean, broadcast: boolean, dead_letters: number | null, lag: number, rate: number, conflict: boolean}} Group */
/** @typedef {{members: number, broadcast: boolean, may_consume: boolean, max_retries: number, conflict: boolean}} GroupInfo */
/** @typedef {{topic: string, sql: boolean, expression: string}} Subscription */
/** @typedef {{id: string, address: string, protocol: string, language: string, version: string, seen_seconds: number, subscriptions: Subscription[], omitted: number}} Member */

/** @param {Group} group */
function deadLetters({ name, dead_letters }) {
  if (dead_letters === null) return format.unknown;
  return dead_letters > 0 ? link(format.count(dead_letters), ["topics", `%DLQ%${name}`]) : "0";
}

/** @type {Column<Group>[]} */
const groupColumns = [
  { title: "Group", sort: "name", cell: (g) => groupLink(g.name) },
  { title: "State", cell: groupBadges },
  { title: "Members", sort: "members", isNumber: true, cell: (g) => format.count(g.members) },
  { title: "Delivered/s", sort: "rate", isNumber: true, cell: (g) => format.rate(g.rate) },
  { title: "Dead letters", sort: "dead_letters", isNumber: true, cell: deadLetters },
  { title: "Lag", sort: "lag", isNumber: true, cell: (g) => format.count(g.lag) },
];

/** @param {Subscription} subscription */
const expression = ({ expression }) => el("code", {}, expression || "*");

/** @type {Column<Subscription & {members: number, conflict: boolean}>[]} */
const filterColumns = [
  { title: "Topic", cell: (f) => topicLink(f.topic) },
  { title: "Filter", cell: expression },
  { title: "Kind", cell: (f) => [badge(f.sql ? "SQL92" : "Tags"), f.conflict && badge("Members disagree", "bad")] },
  { title: "Members", isNumber: true, cell: (f) => format.count(f.members) },
];

/** @type {Column<Member>[]} */
const memberColumns = [
  { title: "Client id", cell: (m) => el("code", {}, m.id) },
  { title: "Address", cell: (m) => el("code", { class: "unbroken" }, m.address) },
  { title: "Client", cell: (m) => [m.language, m.version, m.protocol].filter(Boolean).join(" · ") },
  {
    title: "Subscriptions",
    cell: (m) => [
      m.subscriptions.map((s) => el("div", {}, el("bdi", {}, s.topic), ": ", expression(s))),
      m.omitted > 0 && el("div", { class: "muted" }, `and ${format.count(m.omitted)} more`),
    ],
  },
  { title: "Heartbeat", isNumber: true, cell: (m) => `${format.duration(m.seen_seconds)} ago` },
];

/**
 * @param {Context} context
 * @returns {Page}
 */
export function groupsPage(context) {
  const table = new Table(context, {
    source: "groups", columns: groupColumns, sort: "name", filter: "Filter groups", none: "There are no groups, or none that you may see.",
    show: { "": "All groups", abandoned: "With a backlog and no member", conflict: "Whose members disagree", dead_letters: "With dead letters" },
  });
  return { title: "Groups", needsBroker: true, element: stack(heading(null, "Groups"), table.element), refresh: () => table.refresh() };
}

/**
 * @param {Context} context
 * @param {string} group
 * @returns {Page}
 */
export function groupPage(context, group) {
  const common = { params: { group }, limit: 20 };
  const notices = stack();
  const tiles = el("dl", { class: "tiles" });
  const lags = lagTable(context, { ...common, title: "Lag", none: "The group reads no topic that you may see." });
  const filters = new Table(context, { ...common, title: "Subscriptions", source: "filters", columns: filterColumns, none: "No member subscribes to a topic that you may see." });
  const members = new Table(context, { ...common, title: "Members", source: "members", columns: memberColumns, none: "No member is online." });
  const details = stack(filters.element, members.element);

  async function refreshDetails() {
    /** @type {GroupInfo} */
    const g = await get("group", { group });
    patch(notices,
      g.conflict && notice("bad", "The members subscribe differently. Each queue is read by one of them, so what only the others want reaches nobody."),
      !g.may_consume && notice("warn", "Consuming is turned off for this group."));
    patch(tiles, tile("Members", format.count(g.members)), tile("Mode", g.members === 0 ? format.unknown : g.broadcast ? "Broadcast" : "Clustering"),
      tile("Retries before a dead letter", format.count(g.max_retries)));
    details.hidden = false;
    await Promise.all([filters.refresh(), members.refresh()]);
  }

  return {
    title: group, needsBroker: true,
    element: stack(heading(link("Groups", ["groups"]), group), notices, tiles, lags.element, details),
    async refresh(node) {
      try {
        await refreshDetails();
      } catch (error) {
        // Whoever may read the metrics sees every group's lag, but not its members.
        if (!(error instanceof Refusal && error.status === 403 && node.sees_broker)) throw error;
        patch(notices, notice("plain", `Members and subscriptions are hidden: ${error.message}.`));
        patch(tiles);
        details.hidden = true;
      }
      await lags.refresh();
    },
  };
}
