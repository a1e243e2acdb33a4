// The kinds of detection and object that can be listed.

/** What became of a detection. Those below HIT are the types of false alarm. */
export const Outcome = {
  CLASSIFICATION: 0,
  LOCALISATION: 1,
  BOTH: 2,
  DUPLICATE: 3,
  BACKGROUND: 4,
  HIT: 6,
  IGNORED: 7,
};

/** What became of an object. */
export const Fate = {
  CLASSIFICATION: 0,
  LOCALISATION: 1,
  LOW_SCORE: 2,
  MISSED: 3,
  PAST_LIMIT: 4,
  FOUND: 5,
  IGNORED: 6,
};

/** The audit's kinds of label error. */
export const Suspicion = { MISSING: 0, MISLABELLED: 1, LOOSE: 2, SPURIOUS: 3, REPEATED: 4 };

const ALARMS = [0, 1, 2, 3, 4];
const MISSES = [0, 1, 2, 3, 4];

const KINDS = {
  errors: { title: "All errors", outcomes: ALARMS, fates: MISSES },
  alarms: { title: "False alarms", outcomes: ALARMS, tone: "alarm" },
  background: alarm("Background", "on no labelled object", Outcome.BACKGROUND),
  localisation: alarm("Localisation", "the right class, placed too loosely", Outcome.LOCALISATION),
  classification: alarm("Classification", "well placed, the wrong class", Outcome.CLASSIFICATION),
  both: alarm("Class and place", "the wrong class, and placed too loosely", Outcome.BOTH),
  duplicate: alarm("Duplicate", "on an object already found", Outcome.DUPLICATE),
  misses: { title: "Misses", fates: MISSES, tone: "miss" },
  "low-score": miss("Low score", "found, but below the threshold", Fate.LOW_SCORE),
  "loosely-placed": miss("Loosely placed", "detected with too little overlap", Fate.LOCALISATION),
  "wrong-class": miss("Wrong class", "detected as something else", Fate.CLASSIFICATION),
  missed: miss("Undetected", "no detection covers it, or another label took it", Fate.MISSED),
  "past-limit": miss(
    "Past the limit",
    "found only by a detection past the protocol’s limit, which is not scored",
    Fate.PAST_LIMIT,
  ),
  hits: { title: "Hits", fates: [Fate.FOUND], tone: "hit" },
  objects: { title: "All objects", fates: [...MISSES, Fate.FOUND] },
};

/** Each names lists of `changesOf`. */
const CHANGES = {
  broke: { title: "What B broke", changes: ["lost", "newAlarms"] },
  lost: change("Newly lost", "objects that only A finds", "lost", "broke"),
  "new-alarms": change("New false alarms", "only B raises them", "newAlarms", "broke"),
  fixed: { title: "What B fixed", changes: ["found", "goneAlarms"] },
  found: change("Newly found", "objects that only B finds", "found", "fixed"),
  "gone-alarms": change("False alarms gone", "only A raises them", "goneAlarms", "fixed"),
};

/** The likely suspects of the audit, by its numbers for their kinds. No threshold changes them. */
const LABEL_ERRORS = {
  labels: { title: "Likely label errors", suspects: [0, 1, 2, 3, 4] },
  unlabelled: {
    ...suspect("Missing", "confidently detected, and without a label", 0),
    listedAs: "Missing label", // as it stands in one list with the misses
  },
  mislabelled: suspect("Mislabelled", "confidently detected as another class", 1),
  "loose-label": suspect("Loosely drawn", "confidently detected a little way off", 2),
  spurious: suspect("Spurious", "nothing is detected there", 3),
  repeated: suspect("Repeated", "another label has nearly its shape", 4),
};

/** What one model's advice counts. Only the advice links to it. */
const DOUBTS = { title: "Confident detections whose labels need a check", isOfAdvice: true };

/** Lists that the gallery and the search lead to. */
const UNLISTED = {
  images: { title: "All images", isUnlisted: true },
  marked: { title: "Marked in this review", isUnlisted: true },
};

export function kindsOf(data) {
  return {
    ...(data.models.length > 1 && CHANGES),
    ...KINDS,
    ...LABEL_ERRORS,
    doubts: DOUBTS,
    ...UNLISTED,
  };
}

export function kindOfOutcome(outcome) {
  return Object.values(KINDS).find((kind) => kind.parent && kind.outcomes?.[0] === outcome);
}

export function kindOfFate(fate) {
  return Object.values(KINDS).find((kind) => kind.parent && kind.fates?.[0] === fate);
}

export function kindOfSuspect(code) {
  return Object.values(LABEL_ERRORS)[code + 1];
}

/** The kind that is listed, or none if a cell of the matrix is. */
export function chosenKind({ data, selection }) {
  return selection.cell ? {} : kindsOf(data)[selection.kind];
}

function alarm(title, meaning, outcome) {
  return { title, meaning, outcomes: [outcome], parent: "alarms" };
}

function miss(title, meaning, fate) {
  return { title, meaning, fates: [fate], parent: "misses" };
}

function change(title, meaning, list, parent) {
  return { title, meaning, changes: [list], parent };
}

function suspect(title, meaning, code) {
  return { title, meaning, suspects: [code], parent: "labels" };
}
