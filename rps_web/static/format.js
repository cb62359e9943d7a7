// Numbers and notes as text.

export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 3 });
export const signed = (value) => `${value > 0 ? "+" : value < 0 ? "−" : ""}${number(Math.abs(value))}`;
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const versus = (total, opponentTotal) => `${number(total)} to ${number(opponentTotal)}`;
export const withLead = ({ total, opponent_total }) =>
  `${versus(total, opponent_total)}, lead ${signed(total - opponent_total)}`;

// Joins the server's notes, leaving out the empty ones. They put commands in backticks, which become quotes.
export const asLines = (...notes) => notes.filter(Boolean).join("\n").replace(/`([^`]*)`/g, "“$1”");
