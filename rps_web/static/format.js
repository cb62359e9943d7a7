// Numbers and notes as text.

export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 3 });
export const signed = (value) => `${value > 0 ? "+" : value < 0 ? "−" : ""}${number(Math.abs(value))}`;
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const versus = (total, opponentTotal) => `${number(total)} to ${number(opponentTotal)}`;
export const withLead = ({ total, opponent_total }) =>
  `${versus(total, opponent_total)}, lead ${signed(total - opponent_total)}`;

// Those of the server's notes that it has given. They put commands in backticks, as its log does.
export const asLines = (...notes) => notes.filter(Boolean).join("\n").replace(/`([^`]*)`/g, "“$1”");
