// The sections that answer a question at once: which card is faster, and which machines are unwell.

const times = (ratio) => `${ratio.toFixed(2)}×`;
const percent = (part, whole) => `${((100 * part) / whole).toFixed(2)}%`;
const fill = (value, whole) => html("span", { class: "fill", style: `width: ${percent(value, whole)}` });

const facts = (kind, pairs) =>
  html("dl", { class: kind }, pairs.filter(([, value]) => value).map(([name, value]) =>
    html("div", {}, html("dt", { class: "soft" }, name), html("dd", {}, String(value)))));

// `cards` are fastest first, and a card's place among them is its colour.
function drawCards(node, cards, method) {
  const reference = cards.find((card) => card.reference);
  if (!reference) return;
  const ranked = cards.filter((card) => card.overall_ratio !== null);
  const first = ranked.find((card) => card !== reference);
  const name = (card) => html("span", { class: "tinted", style: colour(cards.indexOf(card)) }, card.name);
  node.hidden = false;
  build(node, { style: colour(cards.indexOf(first)) }, [
    html("div", { class: "lead" },
      html("div", {},
        html("h1", {}, name(first), " against ", name(reference)),
        html("p", { class: "figure" }, html("b", {}, times(first.overall_ratio)), " as fast"),
        html("p", { class: "soft" }, method)),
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
