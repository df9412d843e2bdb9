// One message that a search has found: where it is, its body, and what has become of it for each group.

import { el } from "./dom.js";
import * as format from "./format.js";
import { plainTable } from "./table.js";
import { badge, groupLink, stack, topicLink } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/** @import { Column } from "./table.js" */
/** @import { Tone } from "./widgets.js" */

/** @typedef {{state: string, text: string, advice?: string}} Finding */
/** @typedef {{text: string, binary: boolean, size: number, shown: number, cut: boolean, compressed: boolean, error?: string}} Body */
/** @typedef {{born_host: string, properties: [string, string][], omitted: number, body: Body}} Content */

/**
 * @typedef {Finding & {topic: string, id?: string, unique_key?: string, tag?: string, keys?: string, store_time?: string, due_time?: string,
 *   groups: (Finding & {group: string})[], more_groups?: number, content?: Content}} Story
 */

/** @type {Record<string, Tone>} The other states need attention. */
const tones = {
  stored: "good", consumed: "good",
  not_due: "plain", waiting: "plain", in_flight: "plain", unknown: "plain",
  dead_lettered: "bad", members_disagree: "bad", blocked: "bad", given_up: "bad", expired: "bad",
};

/** @param {Finding} finding */
const stateBadge = ({ state }) => badge(state.charAt(0).toUpperCase() + state.slice(1).replaceAll("_", " "), tones[state] ?? "warn");

/** @param {Finding} finding */
const sentences = ({ text, advice }) => el("div", { class: "finding" }, el("p", {}, text), advice && el("p", { class: "muted" }, advice));

/** @type {Column<Finding & {group: string}>[]} */
const fateColumns = [
  { title: "Group", cell: (fate) => groupLink(fate.group) },
  { title: "State", cell: stateBadge },
  { title: "What has happened, and what to do", cell: sentences },
];

/** @param {[Child, Child][]} pairs Those without a value are left out. */
const facts = (pairs) => el("dl", { class: "facts" }, pairs.map(([name, value]) => value && [el("dt", {}, name), el("dd", {}, value)]));

/** @param {string} [text] */
const code = (text) => text && el("code", {}, text);

/** @param {Body} body */
function bodyPart({ text, binary, size, shown, cut, compressed, error }) {
  const notes = [format.bytes(size) + (compressed ? " compressed" : ""), error, binary && "not UTF-8", cut && `the first ${format.bytes(shown)} are shown`];
  return stack(
    el("div", { class: "heading" }, el("h3", {}, "Body"), el("span", { class: "muted" }, notes.filter(Boolean).join(" · "))),
    text && el("pre", { class: binary && "binary", tabindex: 0 }, text));
}

/** @param {Content} content */
function propertiesPart({ properties, omitted }) {
  return properties.length > 0 && el("details", {},
    el("summary", {}, `Properties (${properties.length + omitted})`),
    facts(properties.map(([name, value]) => [code(name), el("code", {}, value)])),
    omitted > 0 && el("p", { class: "muted" }, `and ${format.count(omitted)} more`));
}

/** @param {Story} story */
export function storyCard(story) {
  const { content, groups, more_groups } = story;
  return el("article", { class: "card" },
    el("div", { class: "padded stack" },
      el("div", { class: "actions" }, stateBadge(story), sentences(story)),
      el("div", { class: "message" },
        stack(
          facts([
            ["Topic", topicLink(story.topic)], ["Keys", code(story.keys)], ["Tag", code(story.tag)],
            ["Message id", code(story.unique_key)], ["Offset id", code(story.id)],
            ["Stored", story.store_time && format.moment(story.store_time)], ["Due", story.due_time && format.moment(story.due_time)],
            ["Sent from", code(content?.born_host)],
          ]),
          content && propertiesPart(content)),
        content ? bodyPart(content.body) : story.id && el("p", { class: "muted" }, "Its body is no longer stored under that id."))),
    groups.length > 0 && plainTable(fateColumns, groups),
    more_groups ? el("p", { class: "pager" }, `${format.plural(more_groups, "more group")} left out. “uringmq explain --group” tells of any one.`) : null);
}
