const WHOLE = new Intl.NumberFormat("en");
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const MOMENT = new Intl.DateTimeFormat(undefined, {
  dateStyle: "medium",
  timeStyle: "medium",
  hourCycle: "h23",
});

export const whole = (n) => (n == null ? "–" : WHOLE.format(n));
export const short = (n) =>
  (n < 1e4 ? WHOLE : SHORT).format(n < 10 ? Number(n.toFixed(1)) : Math.round(n));
export const rate = (n) => `${short(n)}/s`;
export const percent = (share) =>
  share > 0 && share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`;
export const plural = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
export const clock = (seconds) => CLOCK.format(seconds * 1000);
export const moment = (seconds) => MOMENT.format(seconds * 1000);
export const capital = (text) => text[0].toUpperCase() + text.slice(1);

export function duration(seconds) {
  if (seconds < 10) return `${Math.max(seconds, 0).toFixed(1)} s`;
  const [s, m, h] = [1, 60, 3600].map((unit) => Math.floor(seconds / unit));
  if (m < 1) return `${s} s`;
  if (h < 1) return `${m} min ${s % 60} s`;
  return h < 48 ? `${h} h ${m % 60} min` : `${Math.floor(h / 24)} d ${h % 24} h`;
}

/** Controls and marks that turn text around are shown, so that a value cannot pass for another. */
export const visible = (text) =>
  text.replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (mark) => {
    return `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`;
  });
