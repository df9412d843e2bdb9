// The search for messages by key or id. It reads the disk, so it runs when asked, and is not polled.

import { get, Refusal } from "../api.js";
import { el, patch } from "../dom.js";
import * as format from "../format.js";
import { href, param } from "../route.js";
import { storyCard } from "../story.js";
import { empty, field, heading, notice, stack } from "../widgets.js";

/** @import { Story } from "../story.js" */
/** @import { Context, Page } from "./index.js" */

const maxSuggestions = 12;

/**
 * Offers the topics whose names have what the user has typed.
 * @param {HTMLInputElement} input
 */
function suggestTopics(input) {
  const list = el("datalist", { id: "topic-names" });
  input.setAttribute("list", list.id);
  async function suggest() {
    const filter = input.value;
    /** @type {{rows: {name: string}[]}} */
    const page = await get("topics", { filter, show: filter.startsWith("%") ? "all" : "", limit: maxSuggestions }).catch(() => ({ rows: [] }));
    if (filter === input.value) patch(list, page.rows.map(({ name }) => el("option", { value: name })));
  }
  input.addEventListener("focus", suggest);
  input.addEventListener("input", suggest);
  return list;
}

/**
 * @param {string} topic
 * @param {string} key
 */
async function search(topic, key) {
  try {
    /** @type {{messages: Story[], at_limit: boolean}} */
    const { messages, at_limit } = await get("messages", { topic, key });
    if (messages.length === 0) {
      return empty("No such message on this broker", "A key must match exactly, letter case included. If the topic is on several brokers, “uringmq explain” asks them all.");
    }
    return [at_limit && notice("plain", `These are the newest ${messages.length} with that key. “uringmq find” can list older ones.`), messages.map(storyCard)];
  } catch (error) {
    if (error instanceof Refusal) return notice("bad", format.sentence(error.message));
    throw error;
  }
}

/**
 * @param {Context} context
 * @returns {Page}
 */
export function messagesPage(context) {
  const asked = { topic: param("topic"), key: param("key") };
  const common = { spellcheck: "false", autocomplete: "off", autocapitalize: "none" };
  const topic = el("input", { ...common, id: "topic", value: asked.topic, maxlength: 255, placeholder: "Optional with an offset id" });
  const key = el("input", { ...common, id: "key", value: asked.key, maxlength: 1024, required: true, "data-first": Boolean(asked.topic || asked.key) });
  const form = el("form", { class: "card padded search", role: "search" },
    field("Topic", topic), field("Key, message id or offset id", key), suggestTopics(topic), el("button", { type: "submit" }, "Search"));
  const results = el("div", { class: "stack", id: "results", "aria-live": "polite" },
    empty("Why was it not consumed?", "Find a message to see its body, and what has become of it for each group."));
  let isDue = Boolean(asked.key);

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const wanted = { topic: topic.value.trim(), key: key.value.trim() };
    // A new address opens the page anew, so that Back returns to this search.
    if (wanted.topic !== asked.topic || wanted.key !== asked.key) return location.assign(href(["messages"], wanted));
    isDue = Boolean(asked.key);
    context.refresh();
  });

  return {
    title: "Messages", needsBroker: true,
    element: stack(heading(null, "Messages"), form, results),
    async refresh() {
      if (!isDue) return;
      patch(results, notice("plain", "Searching…"));
      patch(results, await search(asked.topic, asked.key));
      isDue = false;
    },
  };
}
