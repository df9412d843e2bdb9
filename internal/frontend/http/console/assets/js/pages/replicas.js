// The node's place among the replicas of its broker.

import { get } from "../api.js";
import { el, patch } from "../dom.js";
import * as format from "../format.js";
import { plainTable } from "../table.js";
import { badge, empty, heading, stack, tile } from "../widgets.js";

/** @import { Column } from "../table.js" */
/** @import { Page } from "./index.js" */

/** @typedef {{address: string, leader: boolean, in_sync: boolean, connected: boolean, lag_bytes: number | null}} Replica */
/** @typedef {{role: string, master?: string, term?: number, replicas?: Replica[], log_end: number | null}} ReplicaSet */

/** @type {Record<string, string>} */
const roles = { "": "Alone", leader: "Leader", follower: "Follower", "sync-master": "Sync master", "async-master": "Async master", slave: "Slave" };

/** @type {Column<Replica>[]} */
const columns = [
  { title: "Replica address", cell: (r) => [el("code", {}, r.address), r.leader && el("span", { class: "muted" }, " (this node)")] },
  { title: "Link", cell: (r) => (r.leader ? badge("Leads") : r.connected ? badge("Connected", "good") : badge("Not connected", "bad")) },
  { title: "Commits wait for it", cell: (r) => (r.in_sync ? badge("In sync", "good") : badge("No")) },
  { title: "Behind by", isNumber: true, cell: (r) => (r.lag_bytes === null ? format.unknown : format.bytes(r.lag_bytes)) },
];

/** @param {ReplicaSet} set */
function describe({ role, master, replicas }) {
  if (replicas) return el("section", { class: "card" }, plainTable(columns, replicas));
  if (!role) return empty("This broker has no replicas", "It keeps one copy of the data. “uringmq serve --role” or “--etcd” adds more.");
  if (master) {
    return empty("This node follows another", `The last ${role === "slave" ? "master" : "leader"} that it knows of has the replica address `,
      el("code", {}, master), ". That node's console shows how far each replica is behind.");
  }
  return empty("This node does not lead now", "Only the leader knows how far each replica is behind. “uringmq cluster” names it.");
}

/** @returns {Page} */
export function replicasPage() {
  const tiles = el("dl", { class: "tiles" });
  const content = stack();
  return {
    title: "Replicas",
    element: stack(heading(null, "Replicas"), tiles, content),
    async refresh() {
      /** @type {ReplicaSet} */
      const set = await get("replicas");
      patch(tiles,
        tile("Role", roles[set.role] ?? set.role),
        set.term ? tile("Term", format.count(set.term)) : null,
        set.replicas && tile("In sync", `${set.replicas.filter((r) => r.in_sync).length} of ${set.replicas.length}`),
        tile("End of the log", set.log_end === null ? format.unknown : format.count(set.log_end)));
      patch(content, describe(set));
    },
  };
}
