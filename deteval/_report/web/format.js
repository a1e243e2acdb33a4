// Numbers as the page writes them.

const AMOUNT = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });

export function fraction(value) {
  return Number.isNaN(value) ? "n/a" : value.toFixed(3);
}

export function amount(value) {
  return AMOUNT.format(value);
}

export function counted(value, noun, plural = `${noun}s`) {
  return `${amount(value)} ${value === 1 ? noun : plural}`;
}

/** A detection's score, with enough digits to show on which side of the threshold it lies. */
export function scoreText(score, threshold) {
  let digits = 2;
  const isMisleading = (shown) => shown >= threshold !== score >= threshold || (score && !shown);
  while (digits < 12 && isMisleading(Number(score.toFixed(digits)))) digits += 1;
  return score.toFixed(digits);
}

export function letter(model) {
  return "AB"[model];
}

export function capitalised(text) {
  return text[0].toUpperCase() + text.slice(1);
}
