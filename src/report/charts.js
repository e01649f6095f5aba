// Elements, numbers and charts. Text from records only ever becomes text nodes and attributes.

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const colour = (index) => `--colour: var(--c${index % 8});`;
const DASHES = [undefined, "7 4", "2 3", "9 3 2 3"];
const distinct = (values) => [...new Set(values)];
const greatest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);

// Formats a number with three significant digits, or as a whole number from 100 up.
function figure(value) {
  const digits = value >= 100
    ? { maximumFractionDigits: 0 }
    : { minimumSignificantDigits: 3, maximumSignificantDigits: 3 };
  return value.toLocaleString("en-US", digits);
}

const tickText = (value) =>
  value.toLocaleString("en-US", {
    maximumSignificantDigits: 6,
    notation: value >= 1e5 ? "compact" : "standard",
  });

// An axis has its ends, its ticks, their text, and `warp`, which makes it linear.
function linearAxis(low, high, count = 4) {
  if (high <= low) high = low + (Math.abs(low) || 1) / 10;
  const rough = (high - low) / count;
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 2.5, 5, 10].find((factor) => factor * decade >= rough * 0.999);
  const first = Math.floor(low / step);
  const length = Math.min(12, Math.ceil(high / step) - first + 1);
  const ticks = Array.from({ length }, (_, i) => (first + i) * step);
  return { low: ticks[0], high: ticks.at(-1), ticks, text: tickText, warp: (value) => value };
}

function logAxis(values, ticks) {
  const low = least(values) / 1.4;
  const high = greatest(values) * 1.4;
  if (!ticks) {
    ticks = [];
    const factors = high / low > 300 ? [1] : high / low > 12 ? [1, 3] : [1, 2, 5];
    for (let power = Math.floor(Math.log10(low)); 10 ** power < high; power++) {
      ticks.push(...factors.map((factor) => factor * 10 ** power));
    }
  }
  ticks = ticks.filter((tick) => tick >= low && tick <= high);
  return { low, high, ticks, text: tickText, warp: Math.log };
}

function dateAxis(times, count) {
  const span = Math.max(greatest(times) - least(times), 1000);
  const [from, to] = span > 3 * 864e5 ? [0, 10] : span > 6e5 ? [5, 16] : [11, 19];
  return {
    low: least(times) - span / 40,
    high: least(times) + span + span / 40,
    ticks: Array.from({ length: count }, (_, i) => least(times) + (i * span) / (count - 1)),
    text: (time) => new Date(time).toISOString().slice(from, to).replace("T", " "),
    warp: (value) => value,
  };
}

function showTip(event, text) {
  const tip = document.getElementById("tip");
  tip.hidden = !text;
  tip.textContent = text;
  const left = Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 8);
  tip.style.left = `${Math.max(8, left)}px`;
  tip.style.top = `${Math.max(8, event.clientY - tip.offsetHeight - 12)}px`;
}

// Appends a chart as wide as `parent`. Marks are added through the functions that it returns, with
// points as [x, y, tip].
function chart(parent, { x, y, xTitle, yTitle, height = 250 }) {
  const width = parent.appendChild(html("div", { class: "chart" })).clientWidth;
  const box = { left: 46, right: width - 12, top: 24, bottom: height - (xTitle ? 38 : 6) };
  const along = (axis, value) =>
    (axis.warp(value) - axis.warp(axis.low)) / (axis.warp(axis.high) - axis.warp(axis.low));
  const px = (value) => +(box.left + along(x, value) * (box.right - box.left)).toFixed(1);
  const py = (value) => +(box.bottom - along(y, value) * (box.bottom - box.top)).toFixed(1);
  const path = (points) => "M" + points.map(([a, b]) => `${px(a)},${py(b)}`).join("L");
  const label = (left, top, anchor, text) =>
    svg("text", { x: left, y: top, "text-anchor": anchor }, text);

  const targets = [];
  const cursor = svg("circle", { class: "cursor", r: 0 });
  function point(event) {
    const frame = root.getBoundingClientRect();
    const distance = ([a, b]) =>
      Math.hypot(px(a) + frame.left - event.clientX, py(b) + frame.top - event.clientY);
    const nearest = targets.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    const near = event.type !== "pointerleave" && distance(nearest) < 48;
    build(cursor, { cx: px(nearest[0]), cy: py(nearest[1]), r: near ? 6 : 0 }, []);
    showTip(event, near ? nearest[2] : "");
  }
  const events = { onpointermove: point, onpointerdown: point, onpointerleave: point };
  const root = svg("svg", { width, height, role: "img", "aria-label": yTitle, ...events },
    label(0, 11, "start", yTitle), cursor);
  const add = (...nodes) => nodes.forEach((node) => cursor.before(node));

  for (const tick of y.ticks) {
    add(svg("path", { class: "grid", d: `M${box.left},${py(tick)}H${box.right}` }),
      label(box.left - 6, py(tick) + 4, "end", y.text(tick)));
  }
  if (xTitle) {
    let free = -Infinity;
    for (const tick of x.ticks) {
      const half = 3.5 * x.text(tick).length + 2;
      if (px(tick) - half < free) continue;
      add(label(Math.min(px(tick), width - half), box.bottom + 16, "middle", x.text(tick)));
      free = px(tick) + half;
    }
    add(label((box.left + box.right) / 2, height - 4, "middle", xTitle));
  }
  parent.lastChild.append(root);

  let notesEnd = 7 * yTitle.length;
  return {
    line(points, index, kind = "line", dashes = undefined) {
      add(svg("path", { class: kind, style: colour(index), "stroke-dasharray": dashes, d: path(points) }));
      targets.push(...points.filter((one) => one[2]));
    },
    // A label that would run into the one before it is left out.
    note(at, text, kind) {
      const half = 4 * text.length;
      const left = Math.min(Math.max(px(at), box.left + half), width - half);
      if (left - half < notesEnd) return;
      notesEnd = left + half;
      add(build(label(left, box.top - 6, "middle", text), { class: `note ${kind}` }, []));
    },
    dot(one, index, radius = 4, kind = "dot") {
      add(svg("circle", { class: kind, style: colour(index), cx: px(one[0]), cy: py(one[1]), r: radius }));
      targets.push(one);
    },
  };
}

const legend = (entries) =>
  html("div", { class: "legend soft" },
    entries.map(([name, index, dashes]) => html("span", {},
      svg("svg", { width: 26, height: 10 },
        svg("path", { class: "line", style: colour(index), "stroke-dasharray": dashes, d: "M0,5H26" })), name)));
