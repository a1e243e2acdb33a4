// Find names by their parts, whatever their case, accents and separators.

const folded = new WeakMap();

/** The indices of the names that hold every word of the text, from the closest. */
export function matchingNames(names, text) {
  if (!folded.has(names)) folded.set(names, names.map(fold));
  const [all, query] = [folded.get(names), fold(text)];
  if (!query) return [...names.keys()];
  const words = query.split(" ");
  const tests = [
    (name) => name === query,
    (name) => name.startsWith(query),
    (name) => name.includes(query),
    (name) => words.every((word) => name.includes(word)),
  ];
  const byRank = tests.map(() => []);
  all.forEach((name, at) => {
    byRank[tests.findIndex((test) => test(name))]?.push(at);
  });
  return byRank.flat();
}

function fold(text) {
  const plain = text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "");
  return plain
    .toLowerCase()
    .replace(/[\s_-]+/g, " ")
    .trim();
}
