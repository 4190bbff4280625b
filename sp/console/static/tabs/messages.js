// Dead letters, with replay, and the log.

import { ask } from "../api.js";
import { el, put, redraw } from "../dom.js";
import { capital, clock, plural, visible } from "../format.js";
import { icon } from "../icons.js";
import { isLive, model, ofRun, update } from "../model.js";
import { fetching } from "./fetching.js";
import { nodeButton, scroller } from "./tables.js";

export function messagesTab(root, node) {
  const [head, letters, log] = [el("div.tools"), scroller("Dead letters"), scroller("Log")];
  put(root, el("section", head, letters), el("section", el("div.tools", el("h3", "Log")), log));
  const found = fetching(() => ask("letters", ofRun({ node: node?.name })), isLive() ? 2.5 : 10);
  let outcome = "",
    isReplaying = false,
    phase;

  async function replay(which) {
    if (isReplaying) return;
    isReplaying = true;
    update(void (outcome = "Replaying…"));
    const query = ofRun({ below: found.value.below, node: node?.name, ...which });
    outcome = await ask("replay", query, "POST").then(described, (error) => capital(error.message));
    await found.refresh(true);
    isReplaying = false;
  }

  const letterOf = (letter, canReplay, label) =>
    el(
      "article.letter",
      el(
        "header",
        el("b", visible(letter.reason)),
        canReplay &&
          letter.can_replay &&
          el(
            "button.small",
            {
              "data-key": `replay ${letter.number}`,
              "aria-label": `Replay letter ${letter.number}`,
              onclick: () => replay({ number: letter.number }),
            },
            "Replay",
          ),
      ),
      el("code", visible(letter.data)),
      el(
        "small",
        label,
        !node && [" · ", model.nodes.has(letter.node) ? nodeButton(letter.node) : letter.node],
        letter.position && ` · ${letter.position}`,
        canReplay && !letter.can_replay && " · cannot be replayed",
      ),
    );

  return () => {
    const { status } = model;
    found.refresh(phase !== status.phase);
    phase = status.phase;
    const { value, error } = found,
      kept = value?.letters ?? [],
      tested = value?.of_test ?? [];
    const canReplay =
      value?.can_replay && (value.has_more || kept.some((letter) => letter.can_replay));
    redraw(head, [outcome, canReplay, error?.message], () => [
      el("h3", "Dead letters"),
      el("span.muted", { role: "status" }, outcome || (error && capital(error.message))),
      canReplay &&
        el(
          "button.small",
          { "data-key": "all", onclick: () => replay({}) },
          icon("loop"),
          "Replay all",
        ),
    ]);
    redraw(
      letters,
      [value],
      () =>
        value && [
          tested.map((letter) => letterOf(letter, false, "in the test run")),
          kept.map((letter) => letterOf(letter, value.can_replay, `#${letter.number}`)),
          value.has_more &&
            el(
              "p.muted",
              "Older letters are not shown. ",
              el("code", "sp dead-letters list"),
              " has them all.",
            ),
          !(kept.length || tested.length || value.has_more) &&
            el("p.muted", "None. Input that fails is kept here."),
        ],
    );
    if (status.asked.logs === (node?.name ?? ""))
      redraw(log, status.logs, () => lines(status.logs, node));
  };
}

function described({ waits_for, replayed, new_letters, stayed }) {
  if (waits_for) return `The request waits for ${waits_for}.`;
  const rest = [
    new_letters && `${new_letters} failed again`,
    stayed && `${stayed} cannot be replayed`,
  ];
  return [`Replayed ${plural(replayed, "letter")}`, ...rest].filter(Boolean).join("; ");
}

function lines(logs, node) {
  if (!logs.length) return el("p.muted", "Nothing has been logged.");
  return logs
    .toReversed()
    .map((line) =>
      el(
        "div.line",
        { "data-level": line.level },
        el("time", clock(line.time)),
        el("span.level", line.level),
        el("span", !node && line.node && el("span.muted", `${line.node}: `), visible(line.text)),
      ),
    );
}
