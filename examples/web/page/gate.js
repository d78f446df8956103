import { Gate } from "./lanefold_web.js";
import { plot } from "./plot.js";

/** Long enough to hide a browser's coarse clock, and the few milliseconds that it takes to report work done. */
const BATCH_MS = 250;

/** GB/s in the median of three batches. Finding their size compiles the kernel and raises the clocks. */
async function bandwidth(run, traffic) {
  const time = async (calls) => {
    const started = performance.now();
    await run(calls);
    return performance.now() - started;
  };
  await run(1);
  let calls = 1;
  while ((await time(calls)) < BATCH_MS) calls *= 2;
  const times = [await time(calls), await time(calls), await time(calls)].sort((a, b) => a - b);
  return (traffic * calls) / times[1] / 1e6;
}

async function withGate(session, tokens, use) {
  const work = new Gate(session, tokens);
  try {
    return await use(work);
  } finally {
    work.free();
  }
}

export async function gate({ session, software }, { say, show }) {
  say("Checking it against the CPU…");
  const error = await withGate(session, 8, (work) => work.error());
  const points = [];
  for (const tokens of software ? [1, 4, 16] : [16, 64, 256, 1024, 2048]) {
    say(`Timing ${tokens} tokens…`);
    const measure = async (work) => ({
      tokens,
      gate: await bandwidth((calls) => work.gate(calls), work.traffic()),
      copy: await bandwidth((calls) => work.copy(calls), work.traffic()),
    });
    points.push(await withGate(session, tokens, measure));
    show(plot(points));
  }
  const last = points.at(-1);
  say(
    `Right to ${error.toExponential(1)} in its worst row. At ${last.tokens} tokens it moves ` +
      `${Number(last.gate.toPrecision(3))} GB/s, ${(last.gate / last.copy).toFixed(2)} of a copy's speed.`,
  );
}
