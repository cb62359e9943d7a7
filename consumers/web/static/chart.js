// Draws your lead over the rounds, under both interpretations.

const SVG = "http://www.w3.org/2000/svg";
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

function shape(tag, attributes, text = "") {
  const node = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

// A round whole number that cuts `span` into at most `parts`.
function stride(span, parts) {
  const rough = Math.max(1, span / parts);
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough);
}

// `leads` maps each interpretation to its [round, lead] points.
export function drawChart(svg, leads, rounds) {
  const { width, height } = svg.getBoundingClientRect();
  const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
  const [left, right, top, bottom] = [3 * rem, width - rem, 0.8 * rem, height - 1.5 * rem];
  if (right <= left || bottom <= top) return;

  const values = Object.values(leads).flatMap((points) => points.map(([, lead]) => lead));
  const [least, most] = [Math.min(-5, ...values), Math.max(5, ...values)];
  const rise = stride(most - least, Math.max(3, (bottom - top) / (2 * rem)));
  const [low, high] = [Math.floor(least / rise) * rise, Math.ceil(most / rise) * rise];
  const x = (round) => left + ((right - left) * round) / rounds;
  const y = (lead) => bottom - ((bottom - top) * (lead - low)) / (high - low);

  const parts = [];
  for (let lead = low; lead <= high; lead += rise) {
    const label = lead > 0 ? `+${short.format(lead)}` : short.format(lead);
    parts.push(
      shape("line", { x1: left, x2: right, y1: y(lead), y2: y(lead), class: lead ? "" : "zero" }),
      shape("text", { x: left - rem / 2, y: y(lead) + rem / 4, "text-anchor": "end" }, label),
    );
  }
  const run = stride(rounds, Math.max(3, (right - left) / (9 * rem)));
  for (let round = 0; round <= rounds; round += run) {
    const label = round ? short.format(round) : "round";
    parts.push(shape("text", { x: x(round), y: height - rem / 5, "text-anchor": "middle" }, label));
  }
  const spoken = [];
  for (const [name, points] of Object.entries(leads)) {
    if (!points.length) continue;
    const [round, lead] = points.at(-1);
    const path = points.map((point) => `${x(point[0]).toFixed(1)},${y(point[1]).toFixed(1)}`);
    parts.push(
      shape("polyline", { class: name, points: path.join(" ") }),
      shape("circle", { class: name, cx: x(round), cy: y(lead), r: rem / 3.5 }),
    );
    spoken.push(`${name}: ${lead} after round ${round}`);
  }
  svg.replaceChildren(...parts);
  svg.setAttribute("aria-label", `Your lead over the rounds. ${spoken.join("; ")}`);
}
