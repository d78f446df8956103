// Presses each of the page's buttons in headless Chromium, and saves what it offers, with screenshots.
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { basename, extname, join } from "node:path";
import { chromium } from "playwright-core";

const [site, out, selection, smallModel] = process.argv.slice(2);
const TYPES = { ".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".wasm": "application/wasm" };
const HUB = "https://huggingface.co/";
const WEBGPU = ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader", "--disable-gpu-watchdog"];
const PATIENCE_MS = 3_600_000;

// The model comes through here too, as Chromium need not share this machine's proxy and certificates.
async function read(path) {
  const [, onHub, name] = path.match(/^\/hub\/(.*\/resolve\/main\/(.*))$/) ?? [];
  if (onHub && !smallModel) {
    const response = await fetch(HUB + onHub);
    return response.ok ? Buffer.from(await response.arrayBuffer()) : null;
  }
  const file = onHub ? join(smallModel, name) : join(site, basename(path));
  return existsSync(file) ? readFileSync(file) : null;
}

const server = createServer(async (request, response) => {
  const path = new URL(request.url, "http://localhost").pathname;
  const body = await read(path);
  const type = TYPES[extname(path)] ?? "application/octet-stream";
  response.writeHead(body ? 200 : 404, { "content-type": type, "access-control-allow-origin": "*" }).end(body);
});
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
const origin = `http://localhost:${server.address().port}`;

async function visit(flags, act) {
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium", args: flags });
  try {
    const page = await browser.newPage({ viewport: { width: 820, height: 600 } });
    page.setDefaultTimeout(PATIENCE_MS);
    // A panic leaves its promise pending.
    const crashed = new Promise((_, reject) => page.on("pageerror", reject).on("crash", () => reject("it crashed")));
    page.on("console", (message) => console.error(`the page says: ${message.text()}`));
    const redirect = ([hub, mirror]) => {
      const { fetch } = window;
      window.fetch = (url, ...rest) => fetch(String(url).replace(hub, mirror), ...rest);
    };
    await page.addInitScript(redirect, [HUB, `${origin}/hub/`]);
    await Promise.race([crashed, act(page)]);
  } finally {
    await browser.close();
  }
}

async function open(page) {
  await page.goto(`${origin}/index.html`);
  return page.locator("#adapter", { hasNotText: "Opening" }).textContent();
}

async function press(page, section, button, file) {
  await page.click(`#${section} button[name=${button}]`);
  await page.waitForSelector("#demos:enabled");
  const said = await page.textContent(`#${section} output`);
  if (await page.locator(`#${section} output.failed`).count()) throw new Error(said);
  console.error(`${section}: ${said}`);
  if (!file) return;
  const [download] = await Promise.all([page.waitForEvent("download"), page.click(`#${section} a`)]);
  await download.saveAs(join(out, file));
}

/** Runs in the page, and makes its browser refuse the shaders that match. */
function refuseShaders(pattern) {
  const { createShaderModule } = GPUDevice.prototype;
  GPUDevice.prototype.createShaderModule = function ({ code }) {
    return createShaderModule.call(this, { code: new RegExp(pattern).test(code) ? "refused" : code });
  };
}

function expect(text, pattern) {
  if (!pattern.test(text)) throw new Error(`the page says "${text}", expected ${pattern}`);
}

await visit([], async (page) => {
  await page.addInitScript(() => (GPU.prototype.requestAdapter = async () => null));
  expect(await open(page), /cannot run here: .*does not offer WebGPU/);
  await page.addInitScript(() => delete Navigator.prototype.gpu);
  expect(await open(page), /cannot run here: this browser has no WebGPU/);
  await page.screenshot({ path: join(out, "without-webgpu.png") });
});
await visit(WEBGPU, async (page) => {
  await page.addInitScript(refuseShaders, "subgroup_id|key_norm_scale");
  expect(await open(page), /^Running on .* without subgroups/);
  expect(await press(page, "gate", "run").catch(String), /the GPU refused some work/);
});
await visit(WEBGPU, async (page) => {
  expect(await open(page), /^Running on .* with subgroups/);
  await press(page, "gate", "run");
  await press(page, "embed", "run", "embeddings.json");
  await press(page, "suite", selection, "report.json");
  await page.screenshot({ path: join(out, "page.png"), fullPage: true });
});
server.close();
