import { embed } from "./embed.js";
import { gate } from "./gate.js";
import init, { Session } from "./lanefold_web.js";
import { suite } from "./suite.js";

const adapter = document.querySelector("#adapter");
const demos = document.querySelector("#demos");

function fail(node, message) {
  node.textContent = message;
  node.classList.add("failed");
}

function wire(id, demo, gpu) {
  const section = document.getElementById(id);
  const [output, result] = [section.querySelector("output"), section.querySelector(".result")];
  const view = {
    section,
    say: (text) => (output.textContent = text),
    show: (...nodes) => result.replaceChildren(...nodes),
  };
  for (const button of section.querySelectorAll("button")) {
    button.addEventListener("click", async () => {
      // One at a time, or a timing would count the others' work.
      demos.disabled = true;
      output.classList.remove("failed");
      view.show();
      await demo(gpu, view, button.name).catch((error) => fail(output, error.message));
      demos.disabled = false;
    });
  }
}

// A panic leaves its promise pending, and shows only here.
addEventListener("error", ({ message }) => fail(adapter, `Lanefold stopped: ${message}. Reload the page.`));

try {
  if (!navigator.gpu) {
    throw new Error(isSecureContext ? "this browser has no WebGPU" : "WebGPU needs HTTPS or localhost");
  }
  await init();
  const session = await Session.open();
  const gpu = { session, ...JSON.parse(session.describe()) };
  const { subgroups, f16 } = gpu.caps;
  adapter.textContent =
    `Running on ${gpu.device}, ${subgroups ? "with" : "without"} subgroups and ${f16 ? "with" : "without"} f16.` +
    (gpu.software ? " It runs on the CPU, so its speed says nothing about a GPU's." : "");
  Object.entries({ gate, suite, embed }).forEach(([id, demo]) => wire(id, demo, gpu));
  demos.disabled = false;
} catch (error) {
  fail(adapter, `Lanefold cannot run here: ${error.message}.`);
}
