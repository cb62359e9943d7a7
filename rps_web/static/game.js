// The game's terms, and how to read them from the server's data.

export const INTERPRETATIONS = ["move", "outcome"];
export const LABELS = { move: "as a move", outcome: "as an outcome" };
const OPPONENT_SHAPES = { A: "rock", B: "paper", C: "scissors" };

export const isOver = (phase) => ["finished", "stopped", "failed"].includes(phase);

// Whether an entry of the standings has a producer, and whether it may at least turn out to have one.
export const hasProducer = (entry) => entry.live || entry.phase === "resuming";
export const mayBePlaying = (entry) => hasProducer(entry) || entry.phase === "unknown";

// A loop stays live between its runs, while its phase is "finished".
export const isLooping = (board) => board.live && board.state.loop;

// The board of a result that a later run has replaced has no state and no scores.
export const showsLastResult = (board) => !board.state;

// Whether the run is over or interrupted, and no loop is about to start another.
export const hasEnded = (board) => !isLooping(board) && (isOver(board.phase) || board.phase === "interrupted");

// One interpretation's half of a row from the log, with the field names that a score uses.
export function playIn(row, interpretation) {
  return {
    round: row.round,
    shape: row[`${interpretation}_shape`],
    opponent_shape: OPPONENT_SHAPES[row.opponent],
    outcome: row[`${interpretation}_result`],
    points: row[`${interpretation}_points`],
    total: row[`${interpretation}_total`],
    opponent_total: row[`${interpretation}_opponent_total`],
  };
}
