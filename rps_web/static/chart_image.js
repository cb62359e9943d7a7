// Saves a board's chart as a PNG file, with the totals at its last round.

import { download, element } from "./dom.js";
import { number, withLead } from "./format.js";
import { INTERPRETATIONS, LABELS, playIn } from "./game.js";
import { colour, plot, svgElement } from "./plot.js";

const [WIDTH, HEIGHT, REM] = [1600, 800, 24];

export async function saveChartImage(board) {
  const picture = new Image();
  picture.src = `data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(drawing(board)))}`;
  await picture.decode();
  const canvas = Object.assign(element("canvas"), { width: WIDTH, height: HEIGHT });
  canvas.getContext("2d").drawImage(picture, 0, 0);
  canvas.toBlob((blob) => download(`${board.name}.png`, blob));
}

function drawing(board) {
  const [row] = board.last;
  const text = (x, line, fill, words, weight = "normal") =>
    svgElement("text", { x, y: (0.4 + 1.5 * line) * REM, fill: colour(fill), "font-weight": weight }, words);
  const totals = INTERPRETATIONS.map((interpretation, column) => {
    const words = `${LABELS[interpretation]}: ${withLead(playIn(row, interpretation))}`;
    return text(REM + (column * WIDTH) / 2, 3, interpretation, words, "bold");
  });
  const svg = svgElement("svg", { width: WIDTH, height: HEIGHT, "font-family": "sans-serif", "font-size": REM });
  svg.append(
    svgElement("rect", { width: WIDTH, height: HEIGHT, fill: colour("card") }),
    text(REM, 1, "ink", board.name, "bold"),
    text(REM, 2, "faint", `Lead over the opponent, up to round ${number(row.round)} of ${number(board.rounds)}`),
    ...totals,
    ...plot(board, { left: 4 * REM, right: WIDTH - 2 * REM, top: 6.5 * REM, bottom: HEIGHT - 2.5 * REM }, REM),
  );
  return svg;
}
