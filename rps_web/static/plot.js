// Draws the lead over the rounds, under both interpretations, as SVG. It uses no style sheet,
// so that the same drawing can be saved as an image.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

export function svgElement(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

// The distance between an axis's ticks: 1, 2 or 5 times a power of ten, giving at most `parts` intervals.
function tickStep(span, parts) {
  const rough = Math.max(1, span / parts);
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough);
}

// `leads` maps each interpretation to its [round, lead] points. The labels go outside the box.
export function plot({ leads, rounds }, { left, right, top, bottom }, rem, marked) {
  const values = Object.values(leads).flatMap((points) => points.map(([, lead]) => lead));
  const [least, most] = [Math.min(-5, ...values), Math.max(5, ...values)];
  const leadStep = tickStep(most - least, Math.max(3, (bottom - top) / (2 * rem)));
  const [low, high] = [Math.floor(least / leadStep) * leadStep, Math.ceil(most / leadStep) * leadStep];
  const x = (round) => left + ((right - left) * round) / rounds;
  const y = (lead) => bottom - ((bottom - top) * (lead - low)) / (high - low);
  const [faint, line] = [colour("faint"), colour("line")];
  const label = (text, x, y, anchor) =>
    svgElement("text", { x, y, fill: faint, "font-size": 0.8 * rem, "text-anchor": anchor }, text);

  const parts = [];
  for (let lead = low; lead <= high; lead += leadStep) {
    parts.push(
      svgElement("line", { x1: left, x2: right, y1: y(lead), y2: y(lead), stroke: lead ? line : faint }),
      label(`${lead > 0 ? "+" : ""}${compact.format(lead)}`, left - rem / 2, y(lead) + rem / 4, "end"),
    );
  }
  const roundStep = tickStep(rounds, Math.max(3, (right - left) / (9 * rem)));
  for (let round = 0; round <= rounds; round += roundStep) {
    parts.push(label(round ? compact.format(round) : "round", x(round), bottom + 1.3 * rem, "middle"));
  }
  for (const [name, points] of Object.entries(leads)) {
    const [round, lead] = points.at(-1);
    parts.push(
      svgElement("polyline", {
        class: name,
        points: points.map((point) => `${x(point[0]).toFixed(1)},${y(point[1]).toFixed(1)}`).join(" "),
        fill: "none",
        stroke: colour(name),
        "stroke-width": rem / 7,
        "stroke-linejoin": "round",
        "stroke-dasharray": name === "outcome" ? `${rem / 2} ${rem / 6}` : "none",
      }),
      svgElement("circle", { cx: x(round), cy: y(lead), r: rem / 3.5, fill: colour(name) }),
    );
  }
  if (marked) parts.push(svgElement("line", { id: "needle", x1: x(marked), x2: x(marked), y1: top, y2: bottom, stroke: colour("ink") }));
  return parts;
}
