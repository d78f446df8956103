import { download, html } from "./dom.js";
import { Files, Model } from "./lanefold_web.js";

const MODEL = "sentence-transformers/all-MiniLM-L6-v2";
const NEEDED = ["config.json", "tokenizer.json", "model.safetensors"];
const OPTIONAL = ["modules.json", "sentence_bert_config.json", "1_Pooling/config.json"];
const MAX_COMPARED = 12;

let model;

async function load(session) {
  const files = new Files();
  const fetchFile = async (name) => {
    const response = await fetch(`https://huggingface.co/${MODEL}/resolve/main/${name}`);
    if (response.status === 404 && OPTIONAL.includes(name)) return;
    if (!response.ok) throw new Error(`${name} has status ${response.status}`);
    files.add(name, new Uint8Array(await response.arrayBuffer()));
  };
  await Promise.all([...NEEDED, ...OPTIONAL].map(fetchFile)).catch(({ message }) => {
    throw new Error(`${MODEL} could not be fetched: ${message}`);
  });
  return new Model(session, MODEL, files);
}

function similarities(rows) {
  const cell = (a, b) => {
    const cosine = a.reduce((sum, value, index) => sum + value * b[index], 0);
    const node = html("td", {}, cosine.toFixed(2));
    node.style.background = `color-mix(in srgb, var(--gate) ${Math.max(0, 45 * cosine)}%, transparent)`;
    return node;
  };
  const line = ({ text, embedding }, index) =>
    html("tr", {}, html("th", {}, `${index + 1}. ${text}`), ...rows.map((other) => cell(embedding, other.embedding)));
  const head = ["cosine similarity", ...rows.map((_, index) => index + 1)].map((text) => html("th", {}, text));
  return html("table", {}, html("tr", {}, ...head), ...rows.map(line));
}

export async function embed({ session }, { section, say, show }) {
  const lines = section.querySelector("textarea").value.split("\n");
  const texts = lines.map((line) => line.trim()).filter(Boolean);
  if (texts.length === 0) throw new Error("Type a sentence or more, one a line.");
  say("Loading the model…");
  model ??= await load(session);

  say("Embedding…");
  const started = performance.now();
  const values = await model.embed(texts);
  const [elapsed, width] = [Math.round(performance.now() - started), values.length / texts.length];
  const rows = texts.map((text, index) => ({ text, embedding: [...values.slice(index * width, (index + 1) * width)] }));
  show(similarities(rows.slice(0, MAX_COMPARED)), download("Save the vectors", "embeddings.json", rows));
  say(
    `${texts.length} x ${width} values in ${elapsed} ms, with any kernels that had to be compiled.` +
      (texts.length > MAX_COMPARED ? ` The first ${MAX_COMPARED} are compared.` : ""),
  );
}
