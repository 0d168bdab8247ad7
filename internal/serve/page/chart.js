import { svg } from "./dom.js";
import { count, span } from "./format.js";

const width = 480;
const height = 72;
const shortestPeriod = 20_000;

// chart draws one line for each {field, tone} of the samples, on one scale from zero.
export function chart(samples, lines) {
  const end = samples.at(-1).at;
  const period = Math.max(end - samples[0].at, shortestPeriod);
  const peak = Math.max(1, ...samples.flatMap((sample) => lines.map(({ field }) => sample[field])));
  const x = (sample) => width - ((end - sample.at) / period) * width;
  const y = (n) => height - (n / peak) * height;
  const label = (left, top, anchor, text) => svg("text", { x: left, y: top, "text-anchor": anchor }, text);

  function line({ field, tone }) {
    const points = samples.map((sample) => `${x(sample)},${y(sample[field])}`).join(" ");
    return svg("g", { class: tone },
      svg("polygon", { points: `${x(samples[0])},${height} ${points} ${width},${height}` }),
      svg("polyline", { points }),
      svg("circle", { cx: width, cy: y(samples.at(-1)[field]), r: 2.5 }));
  }

  const about = `Jobs over the last ${span(period)}; the most was ${count(peak)}`;
  return svg("svg", { class: "chart", viewBox: `0 -6 ${width + 64} ${height + 24}`, role: "img", "aria-label": about },
    svg("path", { d: `M0 0H${width}M0 ${height}H${width}` }),
    lines.filter(({ field }) => samples.some((sample) => sample[field] > 0)).map(line),
    label(width + 8, 4, "start", count(peak)),
    label(width + 8, height + 4, "start", "0"),
    label(0, height + 15, "start", `${span(period)} ago`),
    label(width, height + 15, "end", "now"));
}
