// A table that the broker sorts, filters and pages. Its state is in the page's address.

import { get } from "./api.js";
import { el, patch } from "./dom.js";
import * as format from "./format.js";
import { param, setParams } from "./route.js";
import { select } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/** @import { Context } from "./pages/index.js" */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child} cell
 * @property {string} [sort] The broker's name for it, if it can be sorted.
 * @property {boolean} [isNumber]
 */

/**
 * @template Row
 * @typedef {object} Options
 * @property {string} source The request that lists the rows.
 * @property {Record<string, string>} [params] Its fixed parameters.
 * @property {Column<Row>[]} columns
 * @property {string} none What to say if there are no rows.
 * @property {string} [title] A table with one is among others, so its parameters in the address begin with its source.
 * @property {string} [sort] The first order.
 * @property {string} [filter] The label of a filter box, if there is to be one.
 * @property {Record<string, string>} [show] The labels of the subsets that the user can choose.
 * @property {number} [limit] The rows on a page.
 */

/** Rows that are older than this say so. */
const notableAgeMillis = 3000;
const typingPauseMillis = 150;

/**
 * A table of rows that are at hand.
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 */
export function plainTable(columns, rows) {
  const head = el("tr", {}, columns.map((column) => el("th", { scope: "col", class: column.isNumber && "number" }, column.title)));
  return el("div", { class: "scroller" }, el("table", {}, el("thead", {}, head), el("tbody", {}, rows.map((row) => tableRow(columns, row)))));
}

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row} row
 */
function tableRow(columns, row) {
  return el("tr", {}, columns.map((column) => el("td", { class: column.isNumber && "number" }, column.cell(row))));
}

/** @template Row */
export class Table {
  #context;
  #options;
  #limit;
  /** @type {{asked: string, at: number, page: {rows: Row[], offset: number, total: number, age_ms: number, expires_ms: number}} | undefined} */
  #last;
  #headers;
  #body = el("tbody");
  #range = el("span");
  #previous = el("button", { type: "button" }, "Previous");
  #next = el("button", { type: "button" }, "Next");
  #pager = el("div", { class: "pager heading", hidden: true }, this.#range, el("div", { class: "actions" }, this.#previous, this.#next));

  /**
   * @param {Context} context
   * @param {Options<Row>} options
   */
  constructor(context, options) {
    this.#context = context;
    this.#options = options;
    this.#limit = options.limit ?? 50;
    this.#headers = options.columns.map((column) => this.#header(column));
    this.#previous.addEventListener("click", () => this.#turnTo(this.#offset - this.#limit));
    this.#next.addEventListener("click", () => this.#turnTo(this.#offset + this.#limit));
    this.#say("Loading…");
    const table = el("table", { "aria-label": options.title }, el("thead", {}, el("tr", {}, this.#headers)), this.#body);
    this.element = el("section", { class: "card", id: options.source }, this.#toolbar(), el("div", { class: "scroller" }, table), this.#pager);
  }

  async refresh() {
    const { source, params, columns, none } = this.#options;
    const request = this.#request();
    const asked = JSON.stringify(request);
    if (this.#last?.asked !== asked || Date.now() >= this.#last.at + this.#last.page.expires_ms) {
      const page = await get(source, { ...params, ...request });
      if (asked !== JSON.stringify(this.#request())) return; // The user has asked for other rows meanwhile.
      this.#last = { asked, page, at: Date.now() };
    }
    const { page, at } = this.#last;
    const ageMillis = page.age_ms + Date.now() - at;
    if (page.offset > 0 && page.rows.length === 0) return this.#turnTo(Math.max(Math.ceil(page.total / this.#limit) - 1, 0) * this.#limit);

    if (page.rows.length > 0) patch(this.#body, page.rows.map((row) => tableRow(columns, row)));
    else this.#say(request.filter || request.show ? "Nothing matches." : none);
    this.#markOrder();
    const isOld = ageMillis > notableAgeMillis;
    const end = page.offset + page.rows.length;
    this.#pager.hidden = page.total <= this.#limit && !isOld && page.offset === 0;
    patch(this.#range, page.total > 0 && `${format.count(page.offset + 1)}–${format.count(end)} of ${format.count(page.total)} `,
      isOld && `(as of ${format.duration(ageMillis / 1000)} ago)`);
    // A button that is really disabled would lose the focus.
    this.#previous.ariaDisabled = String(page.offset === 0);
    this.#next.ariaDisabled = String(end >= page.total);
  }

  #request() {
    return { sort: this.#sort, filter: this.#param("filter"), show: this.#param("show"), offset: this.#offset, limit: this.#limit };
  }

  /** @param {string} name */
  #key(name) {
    return this.#options.title ? `${this.#options.source}.${name}` : name;
  }

  /** @param {string} name */
  #param(name) {
    return param(this.#key(name));
  }

  get #offset() {
    return Math.max(parseInt(this.#param("offset")) || 0, 0);
  }

  get #sort() {
    return this.#param("sort") || (this.#options.sort ?? "");
  }

  /**
   * @param {string} name
   * @param {string} value
   */
  #change(name, value) {
    if (!this.element.isConnected) return; // The address is another page's by now.
    setParams({ [this.#key("offset")]: "", [this.#key(name)]: value });
    this.#context.refresh();
  }

  /** @param {number} offset */
  #turnTo(offset) {
    if (offset <= 0 || offset < (this.#last?.page.total ?? 0)) this.#change("offset", offset > 0 ? String(offset) : "");
  }

  /** @param {string} text */
  #say(text) {
    patch(this.#body, el("tr", {}, el("td", { class: "none", colspan: this.#options.columns.length }, text)));
  }

  #toolbar() {
    const { title, filter, show } = this.#options;
    return (title || filter) && el("div", { class: "toolbar heading" },
      title && el("h2", {}, title),
      filter && this.#filterBox(filter),
      show && select("Show", show, this.#param("show"), (value) => this.#change("show", value)));
  }

  /** @param {string} label */
  #filterBox(label) {
    const input = el("input", { type: "search", placeholder: label, "aria-label": label, "aria-keyshortcuts": "/", spellcheck: "false", maxlength: 255, value: this.#param("filter") });
    let timer = 0;
    input.addEventListener("input", () => {
      clearTimeout(timer);
      timer = setTimeout(() => this.#change("filter", input.value), typingPauseMillis);
    });
    return input;
  }

  /** @param {Column<Row>} column */
  #header({ title, sort, isNumber }) {
    const header = el("th", { scope: "col", class: isNumber && "number" }, !sort && title);
    if (sort) {
      const [first, second] = isNumber ? [`-${sort}`, sort] : [sort, `-${sort}`];
      header.appendChild(el("button", { type: "button", "data-sort": sort }, title))
        .addEventListener("click", () => this.#change("sort", this.#sort === first ? second : first));
    }
    return header;
  }

  #markOrder() {
    this.#options.columns.forEach(({ sort }, i) => {
      this.#headers[i].ariaSort = (sort && { [sort]: "ascending", [`-${sort}`]: "descending" }[this.#sort]) || null;
    });
  }
}
