// Builds a form from the inputs of a model that was exported from a frame, and runs it on each edit.
// Names and values are only ever set as text, since they come from someone's data.
"use strict";

const ARRAYS = { float32: Float32Array, float64: Float64Array };
const form = document.getElementById("row");

function show(id, text) {
  document.getElementById(id).textContent = text;
}

function addField(input, description) {
  const choices = new Map(Object.entries(description.choices)).get(input.name);
  const field = document.createElement(choices ? "select" : "input");
  if (choices) {
    field.append(...[...new Set(["", ...choices])].map((choice) => new Option(choice, choice)));
  } else if (input.type !== "string") {
    field.type = "number";
    field.step = "any";
  }
  field.value = description.example[input.name] ?? "";
  const label = document.createElement("label");
  label.append(input.name, field);
  form.append(label);
  return { input, field };
}

// A gap is the empty string in a text column, and NaN in a number column.
function toTensor({ input, field }) {
  if (input.type === "string") {
    return new ort.Tensor("string", [field.value], [1, 1]);
  }
  if (field.validity.badInput) {
    throw new Error(`"${input.name}" must be a number.`);
  }
  return new ort.Tensor(input.type, ARRAYS[input.type].of(field.valueAsNumber), [1, 1]);
}

async function desensitize(session, fields) {
  const feeds = Object.fromEntries(fields.map((one) => [one.input.name, toTensor(one)]));
  const results = await session.run(feeds);
  const values = Array.from(results[session.outputNames[0]].data);
  if (values.some(Number.isNaN)) {
    throw new Error("The model cannot read this row. Fill in each field with a value that it knows.");
  }
  return values;
}

async function update(session, fields, columns) {
  try {
    const values = await desensitize(session, fields);
    const row = Object.fromEntries(columns.map((name, j) => [name, values[j]]));
    show("released", JSON.stringify(row, null, 2));
  } catch (error) {
    show("released", `Nothing. ${error.message}`);
  }
}

async function start() {
  if (typeof ort === "undefined") {
    throw new Error("onnxruntime-web is missing: run npm ci in this folder.");
  }
  if (location.protocol === "file:") {
    throw new Error("It needs a web server: run python -m http.server in this folder.");
  }
  const response = await fetch("model.json");
  if (!response.ok) {
    throw new Error("The model is missing: run python make_model.py in this folder.");
  }
  const description = await response.json();
  const session = await ort.InferenceSession.create("model.onnx");
  const fields = session.inputMetadata.map((input) => addField(input, description));
  const columns = JSON.parse(description.metadata.output_columns);
  await update(session, fields, columns);
  for (const name of ["input", "change"]) {
    form.addEventListener(name, () => update(session, fields, columns));
  }
  form.addEventListener("submit", (event) => event.preventDefault());
  show("certificate", description.metadata.certificate_text ?? "");
  show("status", "");
  document.querySelector("main").hidden = false;
}

start().catch((error) => show("status", `The page could not start. ${error.message}`));
