// Looking up a key of a step's state.

import { ask } from "../api.js";
import { el, empty, put, redraw } from "../dom.js";
import { capital, plural, visible } from "../format.js";
import { model, ofRun } from "../model.js";
import { fetching } from "./fetching.js";
import { nodeButton, rowsTable, scroller } from "./tables.js";

const keepsState = (node) => node.role === "step" && node.stateful;

export function stateTab(root, node) {
  if (!node || !keepsState(node)) {
    const others = [...model.nodes.values()]
      .filter(keepsState)
      .slice(0, 12)
      .map(({ name }) => nodeButton(name));
    const advice = others.length
      ? ["These do:", el("span.choices", others)]
      : ["No step of this pipeline does."];
    put(
      root,
      empty(node ? "This node keeps no state by key" : "Choose a step that keeps state", ...advice),
    );
    return () => {};
  }
  let key = null;
  const found = fetching(
    async () => ({ key, ...(await ask("state", ofRun({ node: node.name, key }))) }),
    Infinity,
  );
  const input = el("input", {
    type: "search",
    "aria-label": "Key",
    placeholder: 'A key: text, or JSON such as ["a", 1]',
  });
  const look = (text) => {
    key = (input.value = text) || null;
    found.refresh(true);
  };
  const onsubmit = (event) => {
    event.preventDefault();
    look(input.value);
  };
  const body = scroller("State");
  put(root, el("form.tools", { onsubmit }, input, el("button.small", "Look up")), body);
  return () => {
    found.refresh();
    const { value: answer, error } = found;
    redraw(body, [answer, error?.message], () => {
      if (error)
        return empty(
          error.status === 404 ? "Nothing to look up" : "No answer",
          `${capital(error.message)}.`,
        );
      if (!answer) return null;
      const keyButton = (text) =>
        el(
          "button.chip",
          { "data-key": text, "aria-pressed": `${text === key}`, onclick: () => look(text) },
          visible(text),
        );
      return el(
        "div.sections.state",
        el("section.value", valueOf(answer)),
        answer.keys.length > 0 &&
          el("section", el("h3", "Some keys"), el("div.choices", answer.keys.map(keyButton))),
      );
    });
  };
}

function valueOf({ key, keys, value, parts, checkpoint }) {
  const facts = [
    value?.bytes && plural(value.bytes, "byte"),
    checkpoint != null && `at checkpoint ${checkpoint}`,
  ].filter(Boolean);
  if (parts?.length)
    return parts.map(({ title, rows, has_more }) => [
      el("h3", capital(title), el("small", [has_more && "only some", ...facts].filter(Boolean).join(" · "))),
      rowsTable(rows.map((cells) => [null, cells])),
    ]);
  if (!value && key === null)
    return [
      el("h3", "Value"),
      el("p.muted", keys.length ? "Type a key, or choose one." : "No key that can be typed is stored yet."),
    ];
  return [
    el(
      "h3",
      key === null ? "The step's own slot" : `Value of ${visible(key)}`,
      el("small", facts.join(" · ")),
    ),
    !value || value.note
      ? el("p.muted", value?.note ?? "There is no state for this key.")
      : el("pre", visible(value.text)),
    value?.rows?.length > 0 && rowsTable(value.rows.map((cells) => [null, cells])),
  ];
}
