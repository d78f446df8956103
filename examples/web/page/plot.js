import { svg } from "./dom.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [60, 640, 30, 230];

/** The gate's and the copy's bandwidth at each number of tokens. */
export function plot(points) {
  const peak = Math.max(...points.flatMap(({ gate, copy }) => [gate, copy]));
  const unit = 10 ** Math.floor(Math.log10(peak / 5));
  const step = unit * [1, 2, 5, 10].find((size) => 5 * size * unit >= peak);
  const steps = Math.ceil(peak / step);
  const x = (index) => LEFT + ((RIGHT - LEFT) * (index + 0.5)) / points.length;
  const y = (speed) => BOTTOM - ((BOTTOM - TOP) * speed) / (steps * step);
  const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);

  const rules = Array.from({ length: steps + 1 }, (_, index) => Number((index * step).toPrecision(3)));
  const series = (name, place) =>
    svg(
      "g",
      { class: name },
      svg("polyline", { points: points.map((point, index) => [x(index), y(point[name])]).join(" ") }),
      ...points.map((point, index) => svg("circle", { cx: x(index), cy: y(point[name]), r: 3.5 })),
      label(RIGHT - 70 * place, 14, "end", `● ${name}`),
    );
  return svg(
    "svg",
    { viewBox: "0 0 660 275", role: "img", "aria-label": "Bandwidth of the gate and of a copy, by tokens" },
    label(LEFT - 8, 14, "end", "GB/s"),
    label((LEFT + RIGHT) / 2, BOTTOM + 40, "middle", "tokens"),
    ...rules.map((speed) => svg("line", { x1: LEFT, x2: RIGHT, y1: y(speed), y2: y(speed) })),
    ...rules.map((speed) => label(LEFT - 8, y(speed) + 4, "end", speed)),
    ...points.map(({ tokens }, index) => label(x(index), BOTTOM + 20, "middle", tokens)),
    series("copy", 0),
    series("gate", 1),
  );
}
