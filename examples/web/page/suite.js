import { download, html } from "./dom.js";
import { Suite } from "./lanefold_web.js";

export async function suite({ session, device, caps }, { say, show }, button) {
  const [suite, cases] = [new Suite(session, button === "quick"), []];
  try {
    while (cases.length < suite.count()) {
      say(`Running case ${cases.length + 1} of ${suite.count()}…`);
      cases.push(JSON.parse(await suite.check(cases.length)));
    }
  } finally {
    suite.free();
  }
  const faults = cases.filter(({ status }) => status !== "passed");
  const items = faults.map(({ name, status, error }) => html("li", {}, `${name} ${status}: ${error}`));
  const report = { version: 1, device, driver: navigator.userAgent, profile: "native", caps, results: cases };
  show(html("ul", { class: "failed" }, ...items), download("Save the report", "report.json", report));
  say(`${cases.length - faults.length} of ${cases.length} cases passed.`);
}
