// What the page says when there is no graph, or something is wrong.

import { hasToken, keepToken } from "./api.js";
import { $, el, redraw } from "./dom.js";
import { failedNode } from "./figures.js";
import { capital, duration, moment } from "./format.js";
import { icon } from "./icons.js";
import { choose, isLive, model, update } from "./model.js";
import { poll } from "./poll.js";

let tries = 0;

export function drawNotices() {
  const { status, problem } = model;
  const isBlank = problem?.status === 401 || !model.nodes.size;
  document.querySelector("main").hidden = isBlank;
  $("blank").hidden = !isBlank;
  if (isBlank) redraw($("blank"), [problem?.message, status?.phase, status?.error, tries], blank);

  const notice = isBlank ? null : noticeOf(status, problem);
  $("banner").hidden = !notice;
  if (!notice) return;
  $("banner").className = notice.tone;
  redraw($("banner"), notice, () => [
    icon(notice.tone === "note" ? "window" : "warning"),
    el("div", el("strong", notice.title), notice.text && el("pre", notice.text)),
    notice.node &&
      el("button", { "data-key": "show", onclick: () => choose(notice.node) }, "Show the node"),
    notice.tone === "note" &&
      el("button", { onclick: () => update({ past: null }) }, "Back to the present"),
  ]);
}

function noticeOf(status, problem) {
  if (problem) {
    const advice = isLive() ? " If the run has ended, sp console has its history." : "";
    return {
      tone: "warning",
      title: `${capital(problem.message)}. This is how it last looked.${advice}`,
    };
  }
  if (model.past)
    return {
      tone: "note",
      title: `These are the counts of the run of ${moment(model.past.run.started)}.`,
    };
  if (status.error) {
    const what = isLive()
      ? "The run failed."
      : status.is_broken
        ? "The script has an error. Save it to try again."
        : "The test run failed.";
    return { tone: "error", title: what, text: status.error, node: failedNode() };
  }
  if (!status.standstill) return null;
  const [node, seconds] = status.standstill;
  return {
    tone: "warning",
    title: `No row has moved for ${duration(Math.floor(seconds))}. The run is in ${node}.`,
    node,
  };
}

function blank() {
  const { status, problem } = model;
  const card = (symbol, title, ...rest) =>
    el("div.sheet", el(`span.emblem.${symbol}`, icon(symbol)), el("h2", title), rest);
  if (problem?.status === 401) return card("lock", "This console needs its token", tokenForm());
  if (problem)
    return card(
      "warning",
      "The console cannot be reached",
      el("p", `${capital(problem.message)}. Trying again.`),
    );
  if (status.error) {
    return card(
      "warning",
      `${status.name} does not load`,
      el("pre", status.error),
      el("p", "Save the script to try again."),
    );
  }
  if (isLive())
    return card(
      "play",
      "No run yet",
      el("p", "The graph appears when this process calls ", el("code", "sp.run"), "."),
    );
  return card(
    "loop",
    `Loading ${status.name}`,
    el("p", "The script runs up to its first ", el("code", "sp.run"), "."),
  );
}

function tokenForm() {
  const input = el("input", {
    type: "password",
    "aria-label": "Token",
    autocomplete: "off",
    required: "",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    keepToken(input.value);
    tries += 1;
    poll();
  };
  queueMicrotask(() => input.focus());
  return [
    el(
      "p",
      "It is the value of ",
      el("code", "SP_TOKEN"),
      " or ",
      el("code", "--token"),
      ", and stays in this tab.",
    ),
    el("form", { onsubmit }, input, el("button.primary", "Open")),
    hasToken() && el("p.bad", { role: "alert" }, "That token is wrong."),
  ];
}
