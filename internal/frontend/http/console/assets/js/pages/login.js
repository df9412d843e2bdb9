// Asks for a user of the broker's ACL.

import { Refusal, signIn } from "../api.js";
import { el, patch } from "../dom.js";
import * as format from "../format.js";
import { field, notice } from "../widgets.js";

/** @import { Context, Page } from "./index.js" */

/**
 * @param {Context} context
 * @returns {Page}
 */
export function loginPage(context) {
  const accessKey = el("input", { id: "access-key", autocomplete: "username", autocapitalize: "none", spellcheck: "false", required: true, maxlength: 1024, "data-first": true });
  const secretKey = el("input", { id: "secret-key", type: "password", autocomplete: "current-password", required: true, maxlength: 1024 });
  const failure = el("div", { class: "stack", role: "alert" });
  const form = el("form", { class: "card padded stack login" },
    el("h1", {}, "Sign in"),
    el("p", { class: "muted" }, "Use an account of the broker's ACL. You will see what that account may read."),
    field("Access key", accessKey), field("Secret key", secretKey), failure,
    el("button", { type: "submit" }, "Sign in"));

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    try {
      await signIn(accessKey.value.trim(), secretKey.value);
      context.refresh();
    } catch (error) {
      patch(failure, notice("bad", error instanceof Refusal ? format.sentence(error.message) : "The broker is unreachable."));
      secretKey.select();
    }
  });
  return { title: "Sign in", element: form };
}
