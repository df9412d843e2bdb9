// The node as a whole: what needs attention, its main figures, and their charts.

import { get } from "../api.js";
import { Chart } from "../chart.js";
import { el, patch } from "../dom.js";
import * as format from "../format.js";
import { whyNoBroker } from "../frame.js";
import { param, setParams } from "../route.js";
import { heading, link, notice, select, stack, tile } from "../widgets.js";
import { lagTable } from "./lag.js";

/** @import { Options } from "../chart.js" */
/** @import { Context, Page } from "./index.js" */

/**
 * @typedef {object} Sample
 * @property {number} time
 * @property {{messages: number, bytes: number}} [stored]
 * @property {{messages: number, bytes: number}} [delivered]
 * @property {{p50: number, p99: number}} [commit]
 * @property {{log_bytes: number, timers: number, halves: number}} [store]
 * @property {{used: number, free: number}} [disk]
 * @property {number} [resident]
 * @property {number} heap
 */

/**
 * @typedef {object} Overview
 * @property {Sample[]} samples
 * @property {number} uptime_seconds
 * @property {number} memory_limit
 * @property {string} [backend]
 * @property {string} [flush]
 * @property {string[]} [problems]
 * @property {{topics: number, groups: number, lag: number, problems: Record<string, number>}} [totals]
 */

const maxSamples = 600;
const spans = { 1: "Last minute", 5: "Last 5 minutes", 10: "Last 10 minutes" };
const groupProblems = { abandoned: "with a backlog and no member", conflict: "whose members disagree", dead_letters: "with dead letters" };

/** @type {(Options<Sample> & {note: (overview: Overview, newest?: Sample) => string | undefined})[]} */
const chartOptions = [
  {
    title: "Messages", format: (n) => `${format.rate(n)}/s`, axisFormat: format.short, note: () => "each second",
    series: [{ label: "Stored", value: (s) => s.stored?.messages }, { label: "Delivered", value: (s) => s.delivered?.messages }],
  },
  {
    title: "Throughput", format: format.byteRate, axisFormat: format.bytes, isBytes: true, note: () => "each second",
    series: [{ label: "Written", value: (s) => s.stored?.bytes }, { label: "Delivered", value: (s) => s.delivered?.bytes }],
  },
  {
    title: "Commit latency", format: format.latency, note: () => "each fsync of the log",
    series: [{ label: "Median", value: (s) => s.commit?.p50 }, { label: "p99", value: (s) => s.commit?.p99 }],
  },
  {
    title: "Disk", format: format.bytes, isBytes: true, note: (_, s) => s?.disk && `${format.bytes(s.disk.free)} free`,
    series: [{ label: "Log", value: (s) => s.store?.log_bytes }, { label: "File system used", value: (s) => s.disk?.used }],
  },
  {
    title: "Memory", format: format.bytes, isBytes: true, note: (o) => `budget ${format.bytes(o.memory_limit)}`,
    series: [{ label: "Process", value: (s) => s.resident }, { label: "Go heap", value: (s) => s.heap }],
  },
  {
    title: "Pending messages", format: format.count, axisFormat: format.short, note: () => "in no queue yet",
    series: [{ label: "Delayed", value: (s) => s.store?.timers }, { label: "Undecided", value: (s) => s.store?.halves }],
  },
];

/** @param {Overview} overview */
function problemsOf({ problems = [], totals }) {
  const links = Object.entries(groupProblems).map(([show, words]) => {
    const groups = totals?.problems[show];
    return groups ? link(`${format.plural(groups, "group")} ${words}`, ["groups"], { show }) : null;
  });
  return [problems.map((text) => notice("bad", text)), links.some(Boolean) && notice("warn", el("strong", {}, "Needs attention"), links)];
}

/**
 * @param {Overview} overview
 * @param {Sample} [newest]
 */
function tilesOf({ totals }, newest) {
  /** @type {(label: string, value: number | undefined, spell: (n: number) => string, unit?: string) => HTMLElement} */
  const figure = (label, value, spell, unit) => (value === undefined ? tile(label, format.unknown) : tile(label, spell(value), unit));
  return [
    figure("Stored", newest?.stored?.messages, format.rate, "msg/s"),
    figure("Delivered", newest?.delivered?.messages, format.rate, "msg/s"),
    figure("Commit latency", newest?.commit?.p99, format.latency, "p99"),
    figure("Lag of all groups", totals?.lag, format.count),
    figure("Topics", totals?.topics, format.count),
    figure("Groups", totals?.groups, format.count),
  ];
}

/**
 * @param {Context} context
 * @returns {Page}
 */
export function overviewPage(context) {
  /** @type {Sample[]} */
  let samples = [];
  const charts = chartOptions.map((options) => new Chart(options));
  const about = el("span", { class: "muted" });
  const span = select("Time range", spans, Object.hasOwn(spans, param("minutes")) ? param("minutes") : "5", (minutes) => {
    setParams({ minutes });
    context.refresh();
  });
  const notices = stack();
  const tiles = el("dl", { class: "tiles" });
  const figures = stack(tiles, el("div", { class: "charts" }, charts.map((chart) => chart.element)));
  const lags = lagTable(context, { title: "Largest lags", limit: 5 });

  async function refreshFigures() {
    /** @type {Overview} */
    const overview = await get("overview", { after: samples.at(-1)?.time ?? 0 });
    const from = overview.samples[0]?.time ?? Infinity;
    samples = [...samples.filter((sample) => sample.time < from), ...overview.samples].slice(-maxSamples);
    const { uptime_seconds, backend, flush } = overview;
    patch(about, [`Up ${format.duration(uptime_seconds)}`, backend && `backend ${backend}`, flush && `flush ${flush}`].filter(Boolean).join(" · "));
    patch(tiles, tilesOf(overview, samples.at(-1)));
    charts.forEach((chart, i) => chart.update(samples, Number(span.value) * 60_000, chartOptions[i].note(overview, samples.at(-1))));
    return problemsOf(overview);
  }

  return {
    title: "Overview",
    element: stack(heading(null, "Overview", about, span), notices, figures, lags.element),
    async refresh(node) {
      figures.hidden = span.hidden = !node.sees_broker;
      lags.element.hidden = !node.has_broker;
      // The charts matter most when the disk holds up the table, so its error does not take them away.
      const [problems, lagsProblem] = await Promise.all([
        node.sees_broker ? refreshFigures() : notice("plain", "The broker's own figures need an account with “metrics: true” or “admin: true”."),
        node.has_broker && lags.refresh().then(() => null, (error) => notice("warn", `The lags are not up to date: ${error.message}.`)),
      ]);
      const [title, explanation] = whyNoBroker(node);
      patch(notices, !node.has_broker && notice("plain", el("strong", {}, title), explanation), problems, lagsProblem);
    },
  };
}
