// The "Speed" and "Start paused" fields, which the upload form and Play again share.

import { $, cloneTemplate } from "./dom.js";
import { count } from "./format.js";

const RATES = [1, 5, 25, 100, 1000]; // rounds a second

export const rateInWords = (rate) => (rate === "max" ? "full speed" : `${count(rate, "round")}/s`);

// New fields, with `rate` selected. It is a number or "max".
export function paceFields(rate) {
  const fields = cloneTemplate("#pace");
  const rates = [...new Set(rate === "max" ? RATES : [...RATES, rate])].sort((a, b) => a - b);
  const options = rates.map((each) => new Option(rateInWords(each), each));
  $("select", fields).append(...options, new Option("Full speed", "max"));
  $("select", fields).value = rate;
  return fields;
}

export const paceIn = ({ elements }) => ({ rate: elements.rate.value, paused: elements.paused.checked });
