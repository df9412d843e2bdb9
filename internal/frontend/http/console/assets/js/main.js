// Opens the page that the address names, and keeps it up to date while it can be seen.

import { get, Refusal, signOut, Unreachable } from "./api.js";
import { byId, patch } from "./dom.js";
import * as format from "./format.js";
import { markSection, showContact, showNode, whyNoBroker } from "./frame.js";
import { pageAt } from "./pages/index.js";
import { loginPage } from "./pages/login.js";
import { currentPath } from "./route.js";
import { empty, stack } from "./widgets.js";

/** @import { NodeInfo } from "./frame.js" */
/** @import { Page } from "./pages/index.js" */

const pollMillis = 2000;
const main = byId("main");
/** Takes the place of a page that cannot be shown. */
const obstacle = stack();

/** @type {{page: Page, viewer: string} | undefined} */
let open;
/** Counts the refreshes, so that one that was overtaken changes nothing. */
let turn = 0;
let timer = 0;

/**
 * Returns the page for the address. It is made anew for another user, so that nothing of the last one's stays.
 * @param {NodeInfo} node
 */
function pageFor(node) {
  const viewer = JSON.stringify([node.needs_login, node.user, node.sees_broker]);
  if (open?.viewer !== viewer) {
    const path = currentPath();
    open = { viewer, page: node.needs_login ? loginPage({ refresh }) : pageAt(path, { refresh }) };
    document.title = [open.page.title, node.broker, "uringmq"].filter(Boolean).join(" · ");
    markSection(path?.[0] ?? "");
    const hadFocus = main.contains(document.activeElement);
    main.replaceChildren(obstacle, open.page.element);
    showObstacle(undefined);
    const first = main.querySelector("[data-first]");
    if (first instanceof HTMLElement) first.focus();
    else if (hadFocus) main.focus({ preventScroll: true });
  }
  return open.page;
}

/** @param {HTMLElement | undefined} explanation */
function showObstacle(explanation) {
  patch(obstacle, explanation);
  if (open) open.page.element.hidden = Boolean(explanation);
}

/** @param {Refusal} refusal */
function explain({ status, message }) {
  const title = { 400: "That is not valid", 401: "You are signed out", 403: "You may not see this", 404: "Not found" }[status];
  return empty(title ?? "The broker cannot show this now", format.sentence(message));
}

async function refresh() {
  const own = ++turn;
  clearTimeout(timer);
  try {
    /** @type {NodeInfo} */
    const node = await get("node");
    if (own !== turn) return;
    showNode(node);
    const page = pageFor(node);
    const lacksBroker = page.needsBroker && !node.has_broker;
    if (!lacksBroker) await page.refresh?.(node);
    if (own !== turn) return;
    showObstacle(lacksBroker ? empty(...whyNoBroker(node)) : undefined);
    showContact(true);
  } catch (error) {
    if (!(error instanceof Refusal || error instanceof Unreachable)) throw error;
    if (own !== turn) return;
    if (error instanceof Refusal) showObstacle(explain(error));
    showContact(error instanceof Refusal);
  } finally {
    if (own === turn && !document.hidden) timer = setTimeout(refresh, pollMillis);
  }
}

addEventListener("hashchange", () => {
  open = undefined;
  scrollTo(0, 0);
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
document.addEventListener("keydown", (event) => {
  const box = main.querySelector("input");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || !box || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  box.focus();
});
byId("skip").addEventListener("click", () => main.focus());
byId("sign-out").addEventListener("click", () => {
  signOut();
  open = undefined;
  main.replaceChildren(obstacle); // even if the broker is unreachable
  refresh();
});

main.replaceChildren(obstacle);
refresh();
