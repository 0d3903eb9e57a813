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

// One task at a time, so that what is shown belongs to the last edit and the last model.
function enqueue(task) {
  queue = queue.then(task).catch((error) => show("status", `No model is open. ${error.message}`));
}

function addField(column) {
  const field = makeField(column);
  const label = document.createElement("label");
  label.append(column.unit ? `${column.name} (${column.unit})` : column.name, ...field.controls);
  form.append(label);
  return field;
}

async function desensitize({ session, fields }) {
  // An input takes as many values as it is wide: one column, a vector, or the whole row.
  const cells = fields.flatMap((field) => field.read());
  const feeds = session.inputMetadata.map(({ name, type, shape: [, width] }) => [
    name,
    new ort.Tensor(type, ARRAYS[type].from(cells.splice(0, width)), [1, width]),
  ]);
  const results = await session.run(Object.fromEntries(feeds));
  const values = Array.from(results[session.outputNames[0]].data);
  if (!values.every(Number.isFinite)) {
    throw new Error("The model cannot read this row. Fill in each field with a value that it knows.");
  }
  return values;
}

async function update() {
  try {
    const values = await desensitize(model);
    const lines = model.outputs.map((name, j) => `  ${JSON.stringify(name)}: ${values[j]}`);
    show("released", `{\n${lines.join(",\n")}\n}`);
  } catch (error) {
    show("released", `Nothing. ${error.message}`);
  }
}

async function openModel(readBytes) {
  main.hidden = true;
  form.replaceChildren();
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
  show("certificate", metadata.get("certificate_text") ?? "");
  show("status", "");
  main.hidden = false;
}

async function fetchModel() {
  // A browser would otherwise keep the old model after a new export.
  const response = await fetch("model.onnx", { cache: "no-store" });
  if (!response.ok) {
    throw new Error("Choose a file above, or run python make_model.py in this folder.");
  }
  return response.arrayBuffer();
}

for (const name of ["input", "change"]) {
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
