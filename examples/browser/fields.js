// One field of the form for each column, as the model's metadata describes it.
// Each has its controls, and a function that reads them as a list of what the model takes.
// It also has `ordinary`, such a list that the model should accept.
// A gap is the empty string in a text column, and NaN in any other.
"use strict";

const DAY = 24 * 60 * 60 * 1000;

function control(type, properties = {}) {
  return Object.assign(document.createElement("input"), { type }, properties);
}

function numberIn(input, problem) {
  if (input.validity.badInput) {
    throw new Error(problem);
  }
  return input.valueAsNumber;
}

function dropDown(choices, gap) {
  const all = [...choices, ["(empty)", gap]];
  const select = document.createElement("select");
  select.append(...all.map(([shown]) => new Option(shown, shown)));
  return { controls: [select], read: () => [all[select.selectedIndex][1]], ordinary: [all[0][1]] };
}

function choiceField({ kind, choices }) {
  const isText = kind === "text";
  const unknown = isText ? "\u{2603} none of these" : Math.max(...choices) + 1;
  const known = choices.map((choice) => [String(choice), choice]);
  return dropDown([...known, ["(another value)", unknown]], isText ? "" : NaN);
}

function textField() {
  const input = control("text");
  return { controls: [input], read: () => [input.value], ordinary: [""] };
}

function numberField({ name, typical }) {
  const input = control("number", { step: "any", value: typical ?? "" });
  const read = () => [numberIn(input, `"${name}" must be a number.`)];
  return { controls: [input], read, ordinary: [typical ?? 1] };
}

// The model takes days since 1970, in UTC.
function dateField({ name, typical }) {
  const date = control("date", { valueAsNumber: Math.round(typical) * DAY });
  const time = control("time", { step: 1, title: "The time in UTC, if it matters" });
  function read() {
    const problem = `"${name}" is only partly filled in.`;
    return [(numberIn(date, problem) + (numberIn(time, problem) || 0)) / DAY];
  }
  return { controls: [date, time], read, ordinary: [typical ?? 0] };
}

function vectorField({ name, length }) {
  const input = control("text", { placeholder: `${length} numbers` });
  function read() {
    const values = (input.value.match(/[^\s,[\]]+/g) ?? []).map(Number);
    if (values.length === 0) {
      return Array(length).fill(NaN);
    }
    if (values.length !== length || values.some(Number.isNaN)) {
      throw new Error(`"${name}" must be ${length} numbers.`);
    }
    return values;
  }
  return { controls: [input], read, ordinary: Array(length).fill(0) };
}

function makeField(column) {
  if (column.choices) {
    return choiceField(column);
  }
  if (column.kind === "boolean") {
    return dropDown([["no", 0], ["yes", 1]], NaN);
  }
  const makers = { text: textField, number: numberField, date: dateField, vector: vectorField };
  return makers[column.kind](column);
}
