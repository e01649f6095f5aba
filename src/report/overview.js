// The sections that answer a question at once: when the speed changed, which card is faster, and which
// machines are unwell.

const times = (ratio) => `${ratio.toFixed(2)}×`;
const percent = (part, whole) => `${((100 * part) / whole).toFixed(2)}%`;
const bytesText = (bytes) =>
  bytes >= 2 ** 30 ? `${figure(bytes / 2 ** 30)} GiB` : `${figure(bytes / 2 ** 20)} MiB`;
const fill = (value, whole) => html("span", { class: "fill", style: `width: ${percent(value, whole)}` });

const facts = (kind, pairs) =>
  html("dl", { class: kind }, pairs.filter(([, value]) => value).map(([name, value]) =>
    html("div", {}, html("dt", { class: "soft" }, name), html("dd", {}, String(value)))));

const DAYS_OF_LONG_HISTORY = 5;
const CHANGES_SHOWN = 10;
const day = (date) => date.slice(0, 10);
const changeText = (ratio) => `${ratio < 1 ? "−" : "+"}${Math.abs(100 * (ratio - 1)).toFixed(1)}%`;
const direction = (ratio) => (ratio < 1 ? "slower" : "faster");
const bestLevel = (runs) => greatest(runs.map((run) => run.level));
const shareOfBest = (runs) => runs.at(-1).level / bestLevel(runs);

// The runs of a fleet are not one machine's history.
function datedRuns(history, machines) {
  if (machines.length > 1 && distinct(history.map((run) => run.machine)).length > 1) return [];
  return history.map((run) => ({ ...run, time: Date.parse(run.date) }))
    .filter((run) => run.time > 0 && run.time < 4e12).sort((a, b) => a.time - b.time);
}

// The axis leaves out zero and the strays, which would flatten a change. It spans at least 6%, so
// that noise does not look like one.
function speedAxis(runs) {
  const speeds = runs.flatMap((run) => (run.stray ? [run.level] : [run.level, run.images_per_sec]));
  const [low, high] = [least(speeds), greatest(speeds)];
  const margin = Math.max(0.06 * high - (high - low), 0) / 2;
  return linearAxis(low - margin, high + margin, 6);
}

function changeLine(change, lastDate) {
  const [from, to] = [day(change.date), day(change.end_date)];
  const drift = change.end_date === lastDate ? `Drift since ${from}` : `Drift from ${from} to ${to}`;
  const causes = [
    ...change.differences.map((one) => `${one.what} (${one.base} → ${one.new})`),
    ...change.layers.map((layer) =>
      `time of ${layer.name} (${figure(1e3 * layer.base_seconds)} → ${figure(1e3 * layer.new_seconds)} ms)`)];
  return html("p", { class: "change" },
    html("b", { class: direction(change.ratio) }, changeText(change.ratio)),
    html("span", {}, change.kind === "step" ? `Step on ${from}` : drift,
      `, from ${figure(change.before_images_per_sec)} to ${figure(change.after_images_per_sec)} images/sec. `,
      html("span", { class: "soft" },
        causes.length ? `Also changed: ${causes.join("; ")}.` : "The records show no other change.")));
}

function markChange(plot, change, { low, high }) {
  const [from, to] = [Date.parse(change.date), Date.parse(change.end_date)];
  const kind = direction(change.ratio);
  plot.line([[from, low], [from, high], [to, high], [to, low]], 7, `span ${kind}`);
  plot.line([[from, low], [from, high]], 7, `mark ${kind}`);
  plot.note((from + to) / 2, changeText(change.ratio), kind);
}

// Draws a row's runs with their level, and lists its changes of speed and of software.
function drawCourse(node, { dated: runs, changes: all }, index, height) {
  const dates = new Set(runs.map((run) => run.date));
  const changes = all.filter((change) => dates.has(change.date) && dates.has(change.end_date));
  const upgrades = runs.map((run, i) => [runs[i - 1], run])
    .filter(([before, run]) => before && run.software !== before.software).slice(-3);
  const x = dateAxis(runs.map((run) => run.time), node.clientWidth > 800 ? 7 : 3);
  const y = speedAxis(runs);
  const plot = chart(node, { x, y, xTitle: "UTC", yTitle: "images/sec", height });
  upgrades.forEach(([, run]) => plot.line([[run.time, y.low], [run.time, y.high]], 7, "rule"));
  changes.forEach((change) => markChange(plot, change, y));
  const steps = new Set(changes.filter((change) => change.kind === "step").map((change) => change.date));
  plot.line(runs.flatMap((run, i) =>
    [...(i > 0 && steps.has(run.date) ? [[run.time, runs[i - 1].level]] : []), [run.time, run.level]]), index);
  const radius = Math.min(Math.max(node.clientWidth / runs.length / 2, 1.5), 4);
  for (const run of runs) {
    const tip = `${figure(run.images_per_sec)} images/sec\n${run.date}\n${run.software}`;
    const shown = Math.min(Math.max(run.images_per_sec, y.low), y.high);
    plot.dot([run.time, shown, tip], index, radius, run.stray ? "dot stray" : "dot");
  }
  build(node, {}, [
    changes.slice(-CHANGES_SHOWN).map((change) => changeLine(change, runs.at(-1).date)),
    html("p", { class: "soft key" }, "The line is the level. The axis may not start at zero.",
      runs.some((run) => run.stray) && " A hollow dot is a stray, drawn at the edge if it lies beyond.",
      upgrades.length > 0 && " A dashed line marks a change of software:"),
    upgrades.map(([before, run]) => html("p", { class: "soft" }, `${day(run.date)}: `,
      run.software.split(", ").filter((part) => !before.software.split(", ").includes(part)).join(", "))),
  ]);
}

// Newest runs that have left their level, but are too few to form one, must not read as "steady".
function trendAnswer(runs, changes) {
  const share = shareOfBest(runs);
  const newest = runs.slice(-2);
  if (newest.every((run) => run.stray && run.images_per_sec < run.level)) {
    const ratio = greatest(newest.map((run) => run.images_per_sec)) / bestLevel(runs);
    return [html("b", { class: "slower" }, changeText(ratio)), " in the newest two runs"];
  }
  if (!changes.length) return [html("b", {}, "Steady")];
  if (share < 0.995) return [html("b", { class: "slower" }, changeText(share)), " from its best level"];
  return [html("b", {}, "At its best"), " level"];
}

function drawTrend(node, row, index) {
  const runs = row.dated;
  node.hidden = false;
  build(node, {}, [html("div", { class: "lead" },
    html("div", {},
      html("h2", {}, `History of ${row.work}, batch ${row.batch}`),
      html("p", { class: "figure" }, trendAnswer(runs, row.changes)),
      html("p", { class: "soft" },
        `${row.setup}. ${runs.length} runs from ${day(runs[0].date)} to ${day(runs.at(-1).date)}.`),
      row.unfinished_runs > 0 && html("p", { class: "warn" }, `Runs with no result: ${row.unfinished_runs}.`)),
    facts("tiles", [
      ["Best images/sec", figure(bestLevel(runs))],
      ["Newest images/sec", figure(runs.at(-1).level)],
    ]))]);
  drawCourse(node, row, index, node.clientWidth > 800 ? 340 : 260);
}

// `cards` are fastest first, and a card's place among them is its colour.
const cardName = (cards, card) => html("span", { class: "tinted", style: colour(cards.indexOf(card)) }, card.name);
const leaderAndReference = (cards) =>
  [cards.find((card) => card.overall_ratio !== null && !card.reference), cards.find((card) => card.reference)];

const PAIRED_FIGURES = [
  ["images_per_sec", "Images/sec", figure], ["peak_memory_bytes", "Memory", bytesText], ["watts", "Watts", figure],
];

function drawPairs(node, cards, { pairs }) {
  if (!pairs.length) return;
  const both = leaderAndReference(cards);
  const shown = PAIRED_FIGURES.filter(([key]) => pairs.some((pair) => pair.card[key] || pair.reference[key]));
  const tinted = (side, text) => html("span", { class: "tinted", style: colour(cards.indexOf(both[side])) }, text);
  const figures = ({ card, reference }) => shown.map(([key, title, text]) => html("span", { class: "figures" },
    html("span", { class: "soft title" }, title),
    [card, reference].map((one, side) => tinted(side, one[key] ? text(one[key]) : "–")),
    html("b", {}, card[key] && reference[key] ? times(card[key] / reference[key]) : "–")));
  const precision = (pair) =>
    distinct([pair.card, pair.reference].map((one) => one.precision || "precision not stated")).join(" against ");
  node.hidden = false;
  build(node, { style: `--figures: ${shown.length};` }, [
    html("h2", {}, "Like for like"),
    html("p", { class: "soft" }, "Each figure is that of ", cardName(cards, both[0]), ", then that of ",
      cardName(cards, both[1]), ", then their ratio."),
    html("div", { class: "like heading soft" }, html("span"), shown.map(([, title]) => html("span", {}, title))),
    pairs.map((pair) => html("div", { class: "like" }, html("span", {}, `${pair.work}, ${precision(pair)}`), figures(pair))),
  ]);
}

function drawCards(node, cards, paired, method) {
  const [first, reference] = leaderAndReference(cards);
  if (!reference) return;
  const ranked = cards.filter((card) => card.overall_ratio !== null);
  const ratios = paired.pairs.map((pair) => pair.ratio);
  node.hidden = false;
  build(node, { style: colour(cards.indexOf(first)) }, [
    html("div", { class: "lead" },
      html("div", {},
        html("h1", {}, cardName(cards, first), " against ", cardName(cards, reference)),
        html("p", { class: "figure" }, html("b", {}, times(first.overall_ratio)), ` as fast in ${paired.modes}`),
        html("p", { class: "soft" }, method),
        ratios.length > 1 && html("p", {}, `Their ratios range from ${times(least(ratios))} to ${times(greatest(ratios))}.`)),
      facts("tiles", [
        ...Object.entries(first.ratio_by_precision).map(([precision, ratio]) => [`In ${precision}`, times(ratio)]),
        ["Images per joule", first.images_per_joule_ratio && times(first.images_per_joule_ratio)],
      ])),
    ranked.map((card) => html("div", { class: "bar", style: colour(cards.indexOf(card)) },
      html("span", { class: "name" }, card.name),
      html("span", { class: "track" }, fill(card.overall_ratio, ranked[0].overall_ratio)),
      html("span", { class: "value" }, times(card.overall_ratio)))),
  ]);
}

const isUnwell = (machine) => machine.outlier || (machine.verdict ?? "pass") !== "pass";

function machineRow(machine, longest, colourOfCard) {
  const ratio = machine.images_per_sec / machine.median_images_per_sec;
  const badge = (kind, text) => html("span", { class: `badge ${kind}` }, text);
  const warns = machine.verdict === "pass" && machine.checks;
  return html("div", { class: "bar machine", style: isUnwell(machine) ? "--colour: var(--bad);" : colour(colourOfCard(machine.card)) },
    html("span", { class: "name", title: [machine.card, machine.uuid, machine.date].join("\n") }, machine.name,
      machine.verdict && badge(warns ? "warns" : machine.verdict, warns ? "pass, warns" : machine.verdict),
      machine.date_warning && badge("warns", machine.date_warning.split(", ")[0]),
      machine.quick && badge("", "quick"),
      machine.outlier && badge("fail", "outlier")),
    machine.images_per_sec && [
      html("span", { class: "track", title: `${machine.card}, ${machine.work}` }, fill(ratio, longest),
        machine.like_machines > 1 && html("span", { class: "median", style: `left: ${percent(1, longest)}` })),
      html("span", { class: "value" }, figure(machine.images_per_sec))],
    machine.cause && html("span", { class: "wide soft" }, machine.cause));
}

function drawFleet(node, machines, colourOfCard) {
  if (!machines.length) return;
  const count = (holds) => machines.filter(holds).length;
  const unwell = count(isUnwell);
  const timed = machines.filter((machine) => machine.images_per_sec);
  const longest = greatest([1.05, ...timed.map((machine) => machine.images_per_sec / machine.median_images_per_sec)]);
  const all = `${machines.length.toLocaleString("en-US")} machine${machines.length > 1 ? "s" : ""}`;
  const kinds = distinct(machines.map((machine) => machine.card).filter(Boolean));
  node.hidden = false;
  build(node, { style: `--colour: var(${unwell ? "--bad" : "--ink"});` }, [
    html("div", { class: "lead" },
      html("div", {},
        html("h2", {}, "Machines", kinds.length === 1 && ` with ${kinds[0]}`),
        html("p", { class: "figure" }, html("b", {}, String(unwell)), ` of ${all} ${unwell === 1 ? "needs" : "need"} attention`),
        html("p", { class: "soft" }, "The worst is first. A bar is the images/sec, and the line is the median of like cards.")),
      facts("tiles", [
        ["Failed", count((machine) => machine.verdict === "fail")],
        ["Incomplete", count((machine) => machine.verdict === "incomplete")],
        ["Outliers", count((machine) => machine.outlier)],
        ["Passed", count((machine) => machine.verdict === "pass")],
        ["No verdict", count((machine) => !machine.verdict)],
      ])),
    html("div", { class: "scroll tall", tabindex: 0 }, machines.map((machine) => machineRow(machine, longest, colourOfCard))),
  ]);
}
