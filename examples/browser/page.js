// Builds a form from an ONNX file of privsub's, and runs the model on each edit.
// Names and values are only ever set as text, since they come from someone's data.
"use strict";

const ARRAYS = { float32: Float32Array, float64: Float64Array, string: Array };
const form = document.getElementById("row");
const main = document.querySelector("main");
let model = null;
let queue = Promise.resolve();

function show(id, text) {
  document.getElementById(id).textContent = text;
}

// Only a change is written, or a screen reader would read the output out after every key.
function showReleased(text) {
  if (document.getElementById("released").textContent !== text) show("released", text);
}

// One task at a time, so that what is shown belongs to the last edit and the last model.
function enqueue(task) {
  queue = queue.then(task).catch((error) => show("status", `No model is open. ${error.message}`));
}

function addField(column) {
  const field = makeField(column);
  const label = document.createElement("label");
  label.append(column.unit ? `${column.name} (${column.unit})` : column.name, ...field.controls);
  form.append(label);
  return { ...field, name: column.name };
}

// The model's output for one row, which is a list of each field's values; null if it refuses the row.
async function run(session, row) {
  // An input takes as many values as it is wide: one column, a vector, or the whole row.
  const cells = row.flat();
  const feeds = session.inputMetadata.map(({ name, type, shape: [, width] }) => [
    name,
    new ort.Tensor(type, ARRAYS[type].from(cells.splice(0, width)), [1, width]),
  ]);
  const results = await session.run(Object.fromEntries(feeds));
  const values = Array.from(results[session.outputNames[0]].data);
  return values.every(Number.isFinite) ? values : null;
}

// A model says only that it refuses a row. So each value is tried alone, among ordinary ones.
async function refusedFields({ session, fields }, row) {
  const ordinary = fields.map((field) => field.ordinary);
  const refused = [];
  if (await run(session, ordinary)) {
    for (const [j, field] of fields.entries()) {
      if (!(await run(session, ordinary.with(j, row[j])))) refused.push(`"${field.name}"`);
    }
  }
  return refused;
}

async function desensitize(model) {
  const row = model.fields.map((field) => field.read());
  const values = await run(model.session, row);
  if (values) return values;
  const refused = await refusedFields(model, row);
  const [first, others] = [refused.slice(0, 3).join(", "), refused.length - 3];
  const where = others > 0 ? `${first} or ${others} more` : first || "this row";
  throw new Error(`The model cannot read ${where}. Fill in a value that it knows.`);
}

// Why most edits leave the output as it was.
function describeSteps(metadata) {
  const nCells = JSON.parse(metadata.get("certificate") ?? "{}").n_cells;
  return nCells
    ? `Many edits change nothing, since every row becomes one of only ${nCells} outputs. That is what hides the detail.`
    : "Some edits may change nothing, since the model leaves out what it does not need.";
}

async function update() {
  if (!model) return;
  try {
    const values = await desensitize(model);
    const lines = model.outputs.map((name, j) => `  ${JSON.stringify(name)}: ${values[j]}`);
    showReleased(`{\n${lines.join(",\n")}\n}`);
  } catch (error) {
    showReleased(`Nothing. ${error.message}`);
  }
}

async function openModel(readBytes) {
  main.hidden = true;
  form.replaceChildren();
  for (const id of ["description", "steps", "certificate"]) show(id, "");
  show("status", "Loading the model…");
  if (typeof ort === "undefined") {
    throw new Error("onnxruntime-web is missing: run npm ci in this folder.");
  }
  if (location.protocol === "file:") {
    throw new Error("This page needs a web server: run python -m http.server in this folder.");
  }
  const bytes = new Uint8Array(await readBytes());
  const metadata = readMetadata(bytes);
  if (!metadata.has("input_fields")) {
    throw new Error("This file does not describe its columns. Write it again with privsub export.");
  }
  const [names, columns, outputs] = ["input_columns", "input_fields", "output_columns"].map((key) =>
    JSON.parse(metadata.get(key)),
  );
  if (names.length === 0) {
    throw new Error("This model takes images, and the page asks only for a row of a table.");
  }
  const session = await ort.InferenceSession.create(bytes);
  await model?.session.release();
  const fields = columns.map((column, j) => addField({ ...column, name: names[j] }));
  model = { session, fields, outputs };
  await update();
  show("description", metadata.get("description") ?? "");
  show("steps", describeSteps(metadata));
  show("certificate", metadata.get("certificate_text") ?? "");
  show("status", "");
  main.hidden = false;
}

async function fetchModel() {
  // A browser would otherwise keep the old model after a new export.
  const response = await fetch("model.onnx", { cache: "no-store" });
  if (!response.ok) {
    throw new Error("Choose a file below, or run python make_model.py in this folder.");
  }
  return response.arrayBuffer();
}

// A date has no value until it is whole, so typing or clearing a part of it is no "input".
for (const name of ["input", "change", "keyup", "focusout"]) {
  form.addEventListener(name, () => enqueue(update));
}
form.addEventListener("submit", (event) => event.preventDefault());
const chooser = document.getElementById("file");
// Emptied first, so that choosing the same file again, after a new export, counts as a change.
chooser.addEventListener("click", () => (chooser.value = ""));
chooser.addEventListener("change", () => {
  const [file] = chooser.files;
  if (file) enqueue(() => openModel(() => file.arrayBuffer()));
});
enqueue(() => openModel(fetchModel));
