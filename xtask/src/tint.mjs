// Validates each WGSL file in a folder with Tint, Chrome's compiler. Unlike naga, it enforces uniformity.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { create } from "webgpu";

// Dawn crashes if its instance is collected while a device lives.
globalThis.gpu = create(["backend=null"]);
const adapter = await gpu.requestAdapter();
const device = await adapter.requestDevice({ requiredFeatures: ["subgroups", "shader-f16"] });

const files = readdirSync(process.argv[2]).map((name) => join(process.argv[2], name));
let rejected = 0;
for (const file of files) {
  device.pushErrorScope("validation");
  const module = device.createShaderModule({ code: readFileSync(file, "utf8") });
  const { messages } = await module.getCompilationInfo();
  const error = await device.popErrorScope();
  const faults = Array.from(messages).filter(({ type }) => type !== "info");
  faults.forEach(({ lineNum, message }) => console.error(`${file}:${lineNum}: ${message}`));
  rejected += error || faults.length ? 1 : 0;
}
console.log(`Tint: ${files.length - rejected} of ${files.length} shaders are valid in their browser form`);
process.exit(rejected > 0 || files.length === 0 ? 1 : 0);
