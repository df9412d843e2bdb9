// A line chart over time. The pointer and the arrow keys choose the moment whose values the legend shows.

import { el, patch, svg } from "./dom.js";
import * as format from "./format.js";

/**
 * @template Sample
 * @typedef {object} Options
 * @property {string} title
 * @property {{label: string, value: (sample: Sample) => number | undefined}[]} series Undefined leaves a gap.
 * @property {(value: number) => string} format
 * @property {(value: number) => string} [axisFormat]
 * @property {boolean} [isBytes] Puts the grid at powers of two.
 */

const margin = { left: 64, top: 8, bottom: 20 };
/** Samples that are further apart than this are not joined. */
const maxGapMillis = 3500;
const minSpanMillis = 60_000;

/**
 * Returns a round number at or above the highest value, whose half is round too.
 * @param {number} highest
 * @param {boolean} [isBytes]
 */
function axisTop(highest, isBytes) {
  const wanted = Math.max(highest, 2);
  const unit = isBytes ? 2 ** Math.floor(Math.log2(wanted)) : 10 ** Math.floor(Math.log10(wanted));
  const steps = isBytes ? [1, 1.5, 2] : [1, 2, 3, 4, 6, 8, 10];
  return steps.map((step) => step * unit).find((top) => top >= wanted && top % 2 === 0) ?? wanted;
}

/** @template {{time: number}} Sample */
export class Chart {
  #options;
  /** @type {Sample[]} */
  #samples = [];
  #spanMillis = 1;
  /** @type {number | undefined} The time that the user points at. */
  #cursor;
  #note = "";
  #aside = el("span", { class: "muted" });
  #legend = el("div", { class: "legend" });
  #plot = svg("svg", { "aria-hidden": "true" });

  /** @param {Options<Sample>} options */
  constructor(options) {
    this.#options = options;
    this.element = el("figure", { class: "card chart", tabindex: 0 },
      el("figcaption", {}, el("div", { class: "heading" }, el("h2", {}, options.title), this.#aside), this.#legend), this.#plot);
    this.#plot.addEventListener("pointermove", (event) => {
      const { right, width } = this.#plot.getBoundingClientRect();
      this.#point(this.#end - ((right - event.clientX) / (width - margin.left)) * this.#spanMillis);
    });
    this.#plot.addEventListener("pointerleave", () => this.#point(undefined));
    this.element.addEventListener("blur", () => this.#point(undefined));
    this.element.addEventListener("keydown", (event) => this.#step(event));
    new ResizeObserver(() => this.#draw()).observe(this.element);
  }

  /**
   * @param {Sample[]} samples Oldest first.
   * @param {number} spanMillis How far the chart looks back, if there are samples for that.
   * @param {string} [note] Stands beside the title.
   */
  update(samples, spanMillis, note = "") {
    const end = samples.at(-1)?.time ?? 0;
    this.#samples = samples.filter((sample) => sample.time >= end - spanMillis);
    this.#spanMillis = Math.min(Math.max(end - (samples[0]?.time ?? 0), minSpanMillis), spanMillis);
    this.#note = note;
    this.#draw();
  }

  get #end() {
    return this.#samples.at(-1)?.time ?? 0;
  }

  /** The index of the sample at the cursor, or of the newest. */
  get #chosen() {
    const at = this.#samples.findIndex((sample) => sample.time + 500 >= (this.#cursor ?? Infinity));
    return at < 0 ? this.#samples.length - 1 : at;
  }

  /** @param {number | undefined} time */
  #point(time) {
    this.#cursor = time;
    this.#draw();
  }

  /** @param {KeyboardEvent} event */
  #step(event) {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (event.key === "Escape") this.#point(undefined);
    if (!direction || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.#point(this.#samples[Math.max(this.#chosen + direction * (event.shiftKey ? 10 : 1), 0)]?.time);
  }

  #draw() {
    const { width, height } = this.#plot.getBoundingClientRect();
    const { series, isBytes } = this.#options;
    const chosen = this.#samples[this.#chosen];
    if (!width || !chosen) return;
    const values = series.flatMap(({ value }) => this.#samples.map(value)).filter((value) => value !== undefined);
    const top = axisTop(Math.max(0, ...values), isBytes);
    const bottom = height - margin.bottom;
    /** @param {number} time */
    const x = (time) => width - ((this.#end - time) / this.#spanMillis) * (width - margin.left);
    /** @param {number} value */
    const y = (value) => bottom - (value / top) * (bottom - margin.top);
    const isPointing = this.#cursor !== undefined;

    patch(this.#aside, isPointing ? format.clock(chosen.time) : this.#note);
    patch(this.#legend, series.map(({ label, value }, i) => {
      const shown = value(chosen);
      return el("span", { class: `series-${i}` }, label, el("b", {}, shown === undefined ? format.unknown : this.#options.format(shown)));
    }));
    this.#plot.replaceChildren(
      ...(values.length > 0 ? [0, top / 2, top] : [0]).map((value) => svg("g", {},
        svg("line", { class: "grid", x1: margin.left, x2: width, y1: y(value), y2: y(value) }),
        svg("text", { x: margin.left - 8, y: y(value) + 4, "text-anchor": "end" }, value ? (this.#options.axisFormat ?? this.#options.format)(value) : "0"))),
      ...["end", "middle", "start"].map((anchor, i) => {
        const time = this.#end - (this.#spanMillis * i) / 2;
        return svg("text", { x: x(time), y: height - 3, "text-anchor": anchor }, format.clock(time));
      }),
      ...series.map(({ value }, i) => svg("g", { class: `series-${i}` }, this.#runs(value).map((run) => {
        const points = run.map(([time, value]) => `${x(time).toFixed(1)} ${y(value).toFixed(1)}`).join("L");
        return [
          svg("path", { class: "area", d: `M${points}V${bottom}H${x(run[0][0]).toFixed(1)}Z` }),
          svg("path", { class: "line", d: `M${points}h0` }), // "h0" makes a dot of a lone point.
        ];
      }))).reverse(),
      svg("g", {},
        values.length === 0 && svg("text", { x: (margin.left + width) / 2, y: bottom / 2, "text-anchor": "middle" }, "No data in this time"),
        isPointing && svg("line", { class: "cursor", x1: x(chosen.time), x2: x(chosen.time), y1: margin.top, y2: bottom })));
  }

  /**
   * Splits a series at its gaps, into lists of time and value.
   * @param {(sample: Sample) => number | undefined} valueOf
   */
  #runs(valueOf) {
    /** @type {[number, number][][]} */
    const runs = [];
    let last = -Infinity;
    for (const sample of this.#samples) {
      const value = valueOf(sample);
      if (value === undefined) continue;
      if (sample.time - last > maxGapMillis) runs.push([]);
      runs[runs.length - 1].push([sample.time, value]);
      last = sample.time;
    }
    return runs;
  }
}
