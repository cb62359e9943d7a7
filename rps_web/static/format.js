// Numbers and notes as text.

export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 3 });
export const signed = (value) => `${value > 0 ? "+" : value < 0 ? "−" : ""}${number(Math.abs(value))}`;
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const versus = (total, opponentTotal) => `${number(total)} to ${number(opponentTotal)}`;

// The server's notes put commands in backticks, as its log does.
export const withQuotes = (note) => note.replace(/`([^`]*)`/g, "“$1”");
