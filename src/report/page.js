// The report's sections. Each draws the chosen row, or stays hidden where its records lack the data.

const { rows, unreadable, cards, paired, method, machines } = JSON.parse(document.getElementById("data").textContent);
for (const row of rows) {
  row.setup = `${row.device}, ${row.precision || "precision not stated"}`;
  row.group = `${row.work}, batch ${row.largest_batch ? "max" : row.batch}`;
  row.dated = datedRuns(row.history, machines);
  row.isLong = distinct(row.dated.map((run) => day(run.date))).length >= DAYS_OF_LONG_HISTORY;
}
const measured = rows.filter((row) => row.runs > 0);
const cardNames = distinct([...cards.map((card) => card.name), ...rows.map((row) => row.card)]);
const colourOf = (row) => cardNames.indexOf(row.card);
const layerSeconds = (layer) => layer.forward_seconds + layer.backward_seconds;
const flopsText = (rate) =>
  rate >= 1e12 ? `${figure(rate / 1e12)} TFLOP/s` : `${figure(rate / 1e9)} GFLOP/s`;

// The page opens on the long history that has lost the most. Without one it opens on ResNet-50, the
// figure that people quote, or else on the largest model.
function firstChoice() {
  const rank = (row) =>
    [row.runs > 0, row.isLong, row.isLong && row.changes.length > 0, row.isLong && -shareOfBest(row.dated),
      row.work === "resnet50", row.run.model.forward_macs, row.images_per_sec];
  return rows.reduce((best, row) => {
    const lead = rank(row).map((value, i) => value - rank(best)[i]).find((gap) => gap !== 0);
    return lead > 0 ? row : best;
  });
}

let chosen = rows.length ? firstChoice() : null;
let layerOrder = { column: 2, descending: true };

function section(id, title, subtitle, ...content) {
  const node = document.getElementById(id);
  node.hidden = false;
  return build(node, {}, [html("h2", {}, title), html("p", { class: "soft" }, subtitle), content]);
}

function standing() {
  const others = measured.filter((row) => row.group === chosen.group && row.card !== chosen.card);
  const alike = others.filter((row) => row.precision === chosen.precision);
  const rivals = alike.length ? alike : others;
  if (!chosen.runs || !rivals.length) return null;
  const best = rivals.reduce((a, b) => (b.images_per_sec > a.images_per_sec ? b : a));
  const ratio = figure(chosen.images_per_sec / best.images_per_sec);
  return html("p", { class: "soft" }, `${ratio}× the speed of ${best.setup}`);
}

function drawHeadline() {
  const { run, runs, images_per_sec: speed } = chosen;
  const spread = (chosen.most_images_per_sec - chosen.least_images_per_sec) / speed;
  const node = document.getElementById("headline");
  node.hidden = false;
  build(node, {}, [
    html("div", {},
      html(cards.some((card) => card.reference) ? "h2" : "h1", {}, `${chosen.work}, batch ${chosen.batch}${chosen.num_devices > 1 ? " a device" : ""}`),
      html("p", { class: "figure" }, runs ? [html("b", {}, figure(speed)), " images/sec"] : "No result"),
      html("p", {}, chosen.setup),
      standing()),
    runs > 0 && facts("tiles", [
      ["Step time", `${figure((1e3 * chosen.batch_size) / speed)} ms`],
      ...["p50", "p90", "p99"].map((name) =>
        [`${name} of a step`, chosen[`${name}_ms`] && `${figure(chosen[`${name}_ms`])} ms`]),
      ["Copy in", chosen.copy_in_seconds && `${figure(1e3 * chosen.copy_in_seconds)} ms`],
      ["Copy out", chosen.copy_out_seconds && `${figure(1e3 * chosen.copy_out_seconds)} ms`],
      ["Arithmetic", run.step_flops && flopsText((run.step_flops * speed) / chosen.batch_size)],
      ["Peak memory", run.peak_memory_bytes && bytesText(run.peak_memory_bytes)],
      ["Of the card's peak", run.peak_share && `${(100 * run.peak_share).toFixed(0)}%`],
      ["Power", run.watts && `${figure(run.watts)} W`],
      ["Images per joule", run.images_per_joule && figure(run.images_per_joule)],
      ["Temperature", run.temperature_c && `${run.temperature_c.toFixed(0)} °C`],
      runs > 1 ? [`Range of ${runs} runs`, `${(100 * spread).toFixed(1)}%`] : ["Runs", 1],
    ]),
    chosen.remark && html("div", { class: "remarks warn" }, html("p", {}, chosen.remark)),
  ]);
}

function measuredBar(row, longest) {
  const { least_images_per_sec: low, most_images_per_sec: high } = row;
  const range = `left: ${percent(low, longest)}; width: ${percent(high - low, longest)}`;
  return html("button",
    { class: "bar", style: colour(colourOf(row)), "aria-pressed": row === chosen,
      "data-row": rows.indexOf(row), onclick: () => chooseBar(row) },
    html("span", { class: "name" }, row.setup, row.largest_batch && row.runs > 0 && `, batch ${row.batch_size_per_device}`),
    row.runs > 0 && [
      html("span", { class: "track" }, fill(row.images_per_sec, longest),
        row.runs > 1 && html("span", { class: "range", style: range })),
      html("span", { class: "value" }, figure(row.images_per_sec))],
    row.unfinished_runs > 0 && html("span", { class: "wide warn" }, row.remark));
}

function publishedBar(other, longest) {
  const batch = other.batch_size ? `batch ${other.batch_size}` : "batch not known";
  return html("div", { class: "bar published" },
    html("span", { class: "name" }, `${other.card}, ${other.precision}, ${batch}`),
    html("span", { class: "track" }, fill(other.images_per_sec, longest)),
    html("span", { class: "value" }, figure(other.images_per_sec)),
    html("span", { class: "wide" }, [other.software, other.caveat].filter(Boolean).join("; "), " · ",
      html("a", { href: other.source, rel: "noreferrer" }, new URL(other.source).hostname)));
}

// The more exact precision comes first. TF32 is how newer cards run fp32, so the two stand together.
const precisionRank = (row) => ["fp64", "fp32", "fp16", "bf16"].indexOf(row.precision.replace("tf32", "fp32"));

function barsOfModel(work) {
  const own = rows.filter((row) => row.work === work);
  const published = distinct(own.flatMap((row) =>
    row.published.map((other) => JSON.stringify({ ...other, precision: row.precision }))))
    .map((text) => JSON.parse(text));
  const longest = greatest([...own.map((row) => row.most_images_per_sec),
    ...published.map((other) => other.images_per_sec)]);
  return [
    distinct(own.map((row) => row.group)).map((group) => [
      html("h3", {}, group),
      own.filter((row) => row.group === group)
        .sort((a, b) => precisionRank(a) - precisionRank(b) || b.images_per_sec - a.images_per_sec)
        .map((row) => measuredBar(row, longest))]),
    published.length > 0 && html("h3", {}, `${work}, as published by others with other software`),
    published.map((other) => publishedBar(other, longest)),
  ];
}

function drawSideBySide() {
  section("side-by-side", "Side by side",
    "Images/sec, with the range of the runs. Each model has its own scale. Choose a bar for its details.",
    ...distinct(rows.map((row) => row.work)).flatMap(barsOfModel));
}

function drawBatches() {
  const own = measured.filter((row) => row.work === chosen.work)
    .sort((a, b) => a.batch_size_per_device - b.batch_size_per_device);
  const sizes = distinct(own.map((row) => row.batch_size_per_device));
  if (sizes.length < 2) return;
  const node = section("batches", "Throughput against batch size", chosen.work);
  const plot = chart(node, {
    x: logAxis(sizes, sizes), xTitle: "batch size",
    y: linearAxis(0, greatest(own.map((row) => row.images_per_sec))), yTitle: "images/sec",
  });
  // A card keeps its colour, and its further precisions get dashed lines.
  const firsts = distinct(own.map((row) => row.setup)).map((name) => own.find((row) => row.setup === name))
    .sort((a, b) => colourOf(a) - colourOf(b));
  const variant = (row) => row.setup.slice(row.card.length);
  const variants = distinct(firsts.map(variant)).sort().reverse();
  const shown = firsts.map((row) => [row.setup, colourOf(row), DASHES[variants.indexOf(variant(row)) % DASHES.length]]);
  for (const [name, index, dashes] of shown) {
    const points = own.filter((row) => row.setup === name).map((row) => [row.batch_size_per_device,
      row.images_per_sec, `${name}\nbatch ${row.batch}: ${figure(row.images_per_sec)} images/sec`]);
    plot.line(points, index, "line", dashes);
    points.forEach((point) => plot.dot(point, index));
  }
  node.append(legend(shown));
}

// Draws one line for each device, precision and --variable_update mode, starting at its
// single-device run.
function drawScaling() {
  const scaled = measured.filter((row) => row.group === chosen.group && row.single_row !== null)
    .sort((a, b) => a.num_devices - b.num_devices);
  if (!scaled.length) return;
  const node = section("scaling", "Scaling efficiency",
    `${chosen.group} a device. At 100%, n devices do n times the images/sec of one.`);
  const counts = distinct([1, ...scaled.map((row) => row.num_devices)]);
  const efficiency = (row) => 100 * (row.scaling_efficiency ?? 1);
  const x = logAxis(counts, counts);
  const y = linearAxis(0, greatest([100, ...scaled.map(efficiency)]));
  const plot = chart(node, { x, y, xTitle: "devices", yTitle: "% of linear" });
  plot.line([[x.low, 100], [x.high, 100]], 7, "rule");
  const family = (row) =>
    rows[row.single_row].setup + (row.run.config.variable_update === "independent" ? ", independent" : "");
  const shown = distinct(scaled.map(family)).map((name, place) => {
    const dashes = DASHES[place % DASHES.length];
    const own = scaled.filter((row) => family(row) === name);
    const index = colourOf(own.at(-1));
    const points = [rows[own[0].single_row], ...own].map((row) => [row.num_devices, efficiency(row),
      `${row.setup}\n${figure(row.images_per_sec)} images/sec, ${efficiency(row).toFixed(1)}%`]);
    plot.line(points, index, "line", dashes);
    points.forEach((point) => plot.dot(point, index));
    return [name, index, dashes];
  });
  node.append(legend(shown));
}

function drawReplicas() {
  const { replicas = [], slowest_rank: slowest, exposed_communication_seconds: exposed } = chosen.run;
  if (slowest === undefined || !replicas.length) return;
  const longest = greatest(replicas.map((replica) => replica.images_per_sec));
  const share = (exposed * chosen.run.images_per_sec) / chosen.batch_size;
  const place = ({ device, host }) => `${device.kind === "gpu" ? `gpu:${device.index}` : device.kind} on ${host}`;
  section("replicas", "Each device", "Images/sec when it waits for no other." + (exposed === undefined ? ""
    : ` Exchanging gradients adds ${figure(1e3 * exposed)} ms to the slowest, ${(100 * share).toFixed(1)}% of a step.`),
  html("div", { class: "scroll" }, replicas.map((replica) => html("div", { class: "bar replica" },
    html("span", { class: replica.rank === slowest ? "name warn" : "name" },
      place(replica), replica.rank === slowest && ", slowest"),
    html("span", { class: "track" }, fill(replica.images_per_sec, longest)),
    html("span", { class: "value" }, figure(replica.images_per_sec))))));
}

const SENSORS = [
  ["sm_clock_mhz", "SM clock", "MHz"], ["memory_clock_mhz", "memory clock", "MHz"],
  ["temperature_c", "temperature", "°C"], ["power_watts", "power", "W"],
];

function drawSensor(node, readings, [key, name, unit], axis) {
  const points = readings.filter((reading) => key in reading).map((reading) => [reading.seconds, reading[key],
    [`${name} ${reading[key]} ${unit} at ${figure(reading.seconds)} s`, ...(reading.throttle_reasons ?? [])].join("\n")]);
  const values = points.map((point) => point[1]);
  const y = linearAxis(least(values), greatest(values), 1.5);
  const plot = chart(node, { ...axis, y, yTitle: `${name}, ${unit}`, height: axis.xTitle ? 112 : 80 });
  plot.line(points, 7);
  if (points.length === 1) plot.dot(points[0], 7);
}

function drawSteps() {
  const { steps, telemetry = [], median_step_seconds: median } = chosen.run;
  if (steps.length < 2) return;
  const readings = telemetry.filter((reading) => reading.seconds >= 0);
  const sensors = SENSORS.filter(([key]) => readings.some((reading) => key in reading));
  const which = chosen.runs > 1 ? "The run of median speed. " : "";
  const node = section("steps", "Step times", `${which}Median step ${figure(1e3 * median)} ms.`);
  const end = greatest([steps.at(-1)[0], ...readings.map((reading) => reading.seconds)]);
  const x = linearAxis(0, end, 6);
  Object.assign(x, { high: end || 1, ticks: x.ticks.filter((tick) => tick <= end) });
  const axis = (isLast) => ({ x, xTitle: isLast ? "seconds into the timed steps" : "" });
  const plot = chart(node, {
    ...axis(!sensors.length), yTitle: "ms a step", height: sensors.length ? 150 : 250,
    y: linearAxis(0, 1e3 * greatest(steps.map((step) => step[3]))),
  });
  const edge = (at) => steps.map((step) => [step[0], 1e3 * step[at]]);
  plot.line([...edge(2), ...edge(3).reverse()], colourOf(chosen), "band");
  plot.line(edge(1).map(([time, ms]) => [time, ms, `${figure(ms)} ms at ${figure(time)} s`]),
    colourOf(chosen), steps.length > 100 ? "line thin" : "line");
  sensors.forEach((sensor) => drawSensor(node, readings, sensor, axis(sensor === sensors.at(-1))));
  const throttled = readings.filter((reading) => reading.throttle_reasons);
  if (throttled.length) {
    const reasons = distinct(throttled.flatMap((reading) => reading.throttle_reasons)).join(", ");
    node.append(html("p", { class: "warn" },
      `Throttled in ${throttled.length} of ${readings.length} readings: ${reasons}.`));
  }
}

function layerColumns(layers) {
  const total = layers.reduce((sum, layer) => sum + layerSeconds(layer), 0);
  const slowest = greatest(layers.map(layerSeconds));
  const rate = (amount) => (layer) => (layerSeconds(layer) && layer[amount] / layerSeconds(layer) / 1e9);
  const fixed = (digits) => (value) => (value > 0 ? value.toFixed(digits) : "–");
  const share = (seconds) =>
    html("span", { class: "share" }, fixed(1)((100 * seconds) / total) + "%", fill(seconds, slowest));
  return [
    { title: "Layer", value: (layer) => layer.name },
    { title: "Type", value: (layer) => layer.type },
    { title: "Share", value: layerSeconds, show: share },
    { title: "Forward ms", value: (layer) => 1e3 * layer.forward_seconds, show: fixed(3) },
    !chosen.forward_only && { title: "Backward ms", value: (layer) => 1e3 * layer.backward_seconds, show: fixed(3) },
    { title: "GFLOP/s", value: rate("flops"), show: fixed(1) },
    { title: "GB/s", value: rate("bytes"), show: fixed(1) },
    { title: "Engine", value: (layer) => distinct(layer.engines).join(", ") },
  ].filter(Boolean);
}

function drawLayers() {
  const { layers } = chosen.run;
  if (!layers.length) return;
  const columns = layerColumns(layers);
  const body = html("tbody");
  const headings = columns.map((column, index) =>
    html("th", { class: column.show && "number" }, html("button", { onclick: () => {
      const descending = layerOrder.column === index ? !layerOrder.descending : Boolean(column.show);
      layerOrder = { column: index, descending };
      fillBody();
    } }, column.title)));
  const cell = (layer) => ({ value, show }) => show
    ? html("td", { class: "number" }, show(value(layer)))
    : html("td", {}, value(layer));
  function fillBody() {
    const { value, show } = columns[layerOrder.column = Math.min(layerOrder.column, columns.length - 1)];
    const order = (a, b) => (show ? a - b : a.localeCompare(b, "en", { numeric: true }));
    const sign = layerOrder.descending ? -1 : 1;
    body.replaceChildren(...[...layers].sort((a, b) => sign * order(value(a), value(b)))
      .map((layer) => html("tr", {}, columns.map(cell(layer)))));
    headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    headings[layerOrder.column].setAttribute("aria-sort", sign < 0 ? "descending" : "ascending");
  }
  fillBody();
  const total = layers.reduce((sum, layer) => sum + layerSeconds(layer), 0);
  section("layers", "Layers",
    `${layers.length} rows that sum to ${figure(1e3 * total)} ms. A row with + ran fused. Choose a heading to sort.`,
    html("div", { class: "scroll", tabindex: 0 }, html("table", {}, html("thead", {}, html("tr", {}, headings)), body)));
}

function drawRoofline() {
  const timed = chosen.run.layers.filter((layer) => layerSeconds(layer) > 0 && layer.bytes > 0);
  const layers = timed.filter((layer) => layer.flops > 0).sort((a, b) => layerSeconds(b) - layerSeconds(a));
  if (!layers.length) return;
  const intensity = (layer) => layer.flops / layer.bytes;
  const rate = (layer) => layer.flops / layerSeconds(layer) / 1e9;
  const peak = greatest(layers.map(rate));
  const bandwidth = greatest(timed.map((layer) => layer.bytes / layerSeconds(layer) / 1e9));
  const ridge = peak / bandwidth;
  const node = section("roofline", "Roofline",
    `The roof is the best that any layer reached, ${flopsText(1e9 * peak)} and ${figure(bandwidth)} GB/s, ` +
    "not the device's limit. A dot's area is its time.");
  const x = logAxis([...layers.map(intensity), ridge / 2, ridge * 2]);
  const y = logAxis([...layers.map(rate), x.low * bandwidth]);
  const plot = chart(node, { x, y, xTitle: "FLOP a byte moved", yTitle: "GFLOP/s" });
  plot.line([[x.low, x.low * bandwidth], [ridge, peak], [x.high, peak]], 7, "rule");
  for (const layer of layers) {
    const tip = `${layer.name}\n${flopsText(1e9 * rate(layer))}, ${figure(1e3 * layerSeconds(layer))} ms`;
    const radius = Math.max(2.5, 10 * Math.sqrt(layerSeconds(layer) / layerSeconds(layers[0])));
    plot.dot([intensity(layer), rate(layer), tip], colourOf(chosen), radius);
  }
}

function drawHistory() {
  if (chosen.dated.length < 2 || chosen.isLong) return;
  const node = section("history", "History", `All ${chosen.dated.length} runs of this configuration.`);
  drawCourse(node, chosen, colourOf(chosen), 250);
}

function drawEnvironment() {
  const { config, device, environment, model, notes } = chosen.run;
  section("environment", "Environment", "", facts("facts", [
    ["Device", device.name], ["Memory", device.memory_bytes && bytesText(device.memory_bytes)],
    ["Compute capability", device.compute_capability], ["Multiprocessors", device.multiprocessors],
    ["Instruction set", device.instruction_set], ["Threads", config.num_intra_threads],
    ["Machine", environment.host], ["Host CPU", environment.host_cpu], ["System", environment.operating_system],
    ...Object.entries(environment.libraries), ["cnnbench", environment.cnnbench],
    ["Precision", config.arithmetic], ["Data format", config.data_format],
    ["Optimizer", !config.forward_only && config.optimizer], ["Timed steps", config.num_batches],
    ["Parameters", model.parameters && model.parameters.toLocaleString("en-US")],
    ["Date", environment.date.replace("T", " ").replace("Z", " UTC")],
  ]), notes.map((note) => html("p", { class: "soft" }, `Note: ${note}`)));
}

function draw() {
  if (!chosen) return;
  const main = document.querySelector("main");
  const scrolled = scrollY;
  main.style = colour(colourOf(chosen));
  for (const node of main.querySelectorAll("section:not(.overview)")) {
    node.replaceChildren();
    node.hidden = true;
  }
  const picker = document.getElementById("picker");
  picker.value = rows.indexOf(chosen);
  picker.parentNode.dataset.chosen = picker.selectedOptions[0].text;
  document.getElementById("tip").hidden = true;
  if (chosen.isLong) drawTrend(document.getElementById("trend"), chosen, colourOf(chosen));
  drawHeadline();
  drawSideBySide();
  drawLayers();
  drawEnvironment();
  // A chart's width depends on whether its neighbour shows, so the first round only settles that.
  for (let round = 0; round < 2; round++) {
    main.querySelectorAll(".pair section").forEach((node) => node.replaceChildren());
    [drawScaling, drawReplicas, drawBatches, drawSteps, drawRoofline, drawHistory].forEach((drawChart) => drawChart());
  }
  scrollTo(0, scrolled);
}

function chooseBar(row) {
  chosen = row;
  draw();
  document.querySelector(`[data-row="${rows.indexOf(row)}"]`).focus({ preventScroll: true });
}

build(document.getElementById("picker"), { onchange(event) {
  chosen = rows[event.target.value];
  draw();
} }, rows.map((row, index) => html("option", { value: index }, `${row.work}, batch ${row.batch} · ${row.setup}`)));

document.querySelector(".picker").hidden = !chosen;
document.querySelectorAll("section").forEach((node) => { node.hidden = true; });
if (unreadable.length > 0) {
  const node = document.getElementById("unreadable");
  node.hidden = false;
  build(node, {}, unreadable.map((message) => html("p", {}, `Left out ${message}`)));
}
drawCards(document.getElementById("cards"), cards, paired, method);
drawPairs(document.getElementById("pairs"), cards, paired);
drawFleet(document.getElementById("fleet"), machines, (card) => Math.max(cardNames.indexOf(card), 0));

let drawnWidth = 0;
new ResizeObserver(() => {
  if (document.body.clientWidth !== drawnWidth) {
    drawnWidth = document.body.clientWidth;
    requestAnimationFrame(draw);
  }
}).observe(document.body);
draw();
