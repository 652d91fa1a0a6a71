// Numbers as the pages write them.

export const count = (number) => Math.round(number).toLocaleString("en");
export const percent = (part, whole = 1) => (whole && part !== null ? `${Math.round((100 * part) / whole)}%` : "–");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const duration = (seconds) => (seconds < 1 ? `${count(1000 * seconds)} ms` : `${seconds.toFixed(1)} s`);
