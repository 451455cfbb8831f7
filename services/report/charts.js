// The charts: panels stacked over one axis of days from the pitch.

const COLOURS = {
  measured: "#22272b", forecast: "#1769aa", latest: "#d9660b", advice: "#7b4bb7", setpoint: "#8a959c",
  critical: "#b3261e", warning: "#d99100", info: "#8a959c", good: "#1c8a4a",
};
const TOLERANCES = { plato: 0.2, ph: 0.1 };
const QUANTITIES = {
  plato: { title: "Gravity (°P)", unit: "°P", margin: 2, height: 300 },
  temp_c: { title: "Temperature (°C)", unit: "°C", margin: 5, height: 170 },
  ph: { title: "pH", unit: "pH", margin: 0.4, height: 140 },
};
const PANEL_GAP_PX = 34;

const days = (hours) => hours.map((at) => (at === null ? null : at / 24));
// Plotly reads a few tags in labels, so text is escaped. It does not wrap lines either.
const label = (text) =>
  text
    .match(/\S.{0,38}(?=\s|$)|\S{1,39}/gu)
    .map((part) => part.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;"))
    .join("<br>");

function line(name, hours, values, color, style = {}) {
  const hovertemplate = `${name}: %{y:.2f}<br>day %{x:.1f}<extra></extra>`;
  const look = { line: { color, width: 1.6, ...style }, marker: { color, size: 7 } };
  return { name, legendgroup: name, x: days(hours), y: values, mode: "lines", hovertemplate, ...look };
}

function measured(readings) {
  if (!readings) return [];
  const trace = line("Measured", readings.hours, readings.values, COLOURS.measured, { width: 1.2 });
  // A reading between two gaps has no line to show it.
  const alone = (at) => readings.hours[at - 1] == null && readings.hours[at + 1] == null;
  const size = readings.sparse ? 7 : readings.hours.map((_, at) => (alone(at) ? 4 : 0));
  const mode = readings.sparse ? "markers" : size.some(Boolean) ? "lines+markers" : "lines";
  return [{ ...trace, mode, marker: { color: COLOURS.measured, size, opacity: 1, line: { width: 0 } } }];
}

// The band is one closed outline for each unbroken run.
function fan(name, { hours, low, median, high }, color) {
  const [x, y] = [[], []];
  let run = [];
  [...hours, null].forEach((at, index) => {
    if (at !== null) return run.push(index);
    const back = [...run].reverse();
    x.push(...[...run, ...back].map((i) => hours[i]), null);
    y.push(...run.map((i) => high[i]), ...back.map((i) => low[i]), null);
    run = [];
  });
  const band = { ...line(name, x, y, color), mode: "none", fill: "toself", fillcolor: `${color}38`, hoverinfo: "skip" };
  const centre = line(name, hours, median, color);
  centre.customdata = low.map((value, at) => [value, high[at]]);
  centre.hovertemplate = centre.hovertemplate.replace("<br>", "<br>likely %{customdata[0]} to %{customdata[1]}<br>");
  return hours.length ? [{ ...band, hovertemplate: undefined }, centre] : [];
}

function whiskers(name, points, color) {
  const { low, median, high } = points;
  const [array, arrayminus] = [median.map((value, at) => high[at] - value), median.map((value, at) => value - low[at])];
  const [, centre] = fan(name, points, color);
  return [{ ...centre, mode: "markers", error_y: { array, arrayminus, color: `${color}66`, thickness: 5, width: 0 } }];
}

function alertStrip(alerts) {
  const marker = { symbol: "diamond", size: 11, color: alerts.map((alert) => COLOURS[tone(alert)]) };
  const trace = {
    x: days(alerts.map((alert) => alert.hours)), y: alerts.map(() => 0), mode: "markers", marker,
    text: alerts.map((alert) => label(`${alertName(alert)}: ${alert.message}`)), hoverinfo: "text", cliponaxis: false,
  };
  return { title: "Alerts", height: 18, traces: [trace], axis: { visible: false, fixedrange: true } };
}

function temperatureTraces({ readings: { setpoint_c: inForce }, advised, proposal, by_hand }) {
  const steps = { shape: "hv" };
  // Advice lasts a few hours, which between hand samples is too short a line to see.
  const marks = by_hand && { mode: "lines+markers", marker: { color: COLOURS.advice, size: 6, symbol: "square" } };
  return [
    inForce && line("Setpoint", inForce.hours, inForce.values, COLOURS.setpoint, steps),
    { ...line("Advised", advised.hours, advised.values, COLOURS.advice, { ...steps, width: 2.2 }), ...marks },
    proposal && line("Plan", proposal.plan.hours, proposal.plan.values, COLOURS.advice, { dash: "dot", width: 2.2 }),
  ];
}

// Limits on the automatic range, rather than a range: a new range would undo the reader's zoom.
function clipping({ usual, values }, margin) {
  if (!usual) return {};
  const [low, high] = [usual[0] - margin, usual[1] + margin];
  const known = values.filter((value) => value !== null);
  return { ...(Math.min(...known) < low && { clipmin: low }), ...(Math.max(...known) > high && { clipmax: high }) };
}

function inOwnUnits(name, panel) {
  const [unit, convert] = [data.units[name], (value) => own(name, value)];
  if (!unit) return panel;
  const format = (template) => template?.replace(/%\{(y|customdata\[.\])[^}]*/g, `%{$1:.${digits(name) + 1}f`);
  const clips = Object.entries(panel.axis.autorangeoptions).map(([edge, value]) => [edge, convert(value)]);
  const traces = panel.traces.filter(Boolean).map((trace) => ({
    ...trace,
    y: trace.y.map(convert),
    customdata: trace.customdata?.map((pair) => pair.map(convert)),
    hovertemplate: format(trace.hovertemplate),
  }));
  const axis = { autorangeoptions: Object.fromEntries(clips), ...(unit === "SG" && { tickformat: ".3f" }) };
  return { ...panel, title: panel.title.replace(/°[PC]/, unit), axis, traces };
}

// Says whether any reading lies off the chart.
function drawBatch(chart, batch) {
  const [past, latest] = batch.by_hand ? ["Outlook", "Latest outlook"] : ["Forecast", "Latest forecast"];
  const panels = Object.entries(QUANTITIES)
    .filter(([name]) => batch.readings[name])
    .map(([name, { title, margin, height }]) => {
      const said =
        name === "temp_c"
          ? temperatureTraces(batch)
          : [...fan(past, batch.past[name], COLOURS.forecast), ...fan(latest, batch.ahead[name], COLOURS.latest)];
      const readings = batch.readings[name];
      const axis = { autorangeoptions: name === "temp_c" ? {} : clipping(readings, margin) };
      return inOwnUnits(name, { title, height, axis, traces: [...measured(readings), ...said] });
    });
  const clipped = panels.some((panel) => Object.keys(panel.axis.autorangeoptions).length);
  draw(chart, batch.alerts.length ? [alertStrip(batch.alerts), ...panels] : panels, batch.key);
  return clipped;
}

function drawMedoid(chart, medoid, batch) {
  const panels = Object.entries(TOLERANCES).flatMap(([name, tolerance]) => {
    const { near, far } = medoid[name];
    if (!near.hours.length && !far.hours.length) return [];
    const { title, unit, margin } = QUANTITIES[name];
    const [farName, nearName] = [batch.by_hand ? "Outlook" : "12 h ahead", "30 min ahead"];
    const mode = batch.by_hand ? "markers" : "lines";
    const traces = [
      ...(batch.by_hand ? whiskers : fan)(farName, far, COLOURS.forecast),
      ...measured(batch.readings[name]),
      line(nearName, near.hours, near.median, COLOURS.latest, { width: 1.2 }),
    ];
    const errors = [
      { ...line(farName, far.hours, far.error, COLOURS.forecast), mode },
      line(nearName, near.hours, near.error, COLOURS.latest, { width: 1.2 }),
    ];
    const axis = { autorangeoptions: clipping(batch.readings[name], margin) };
    return [
      { title, height: name === "plato" ? 200 : 130, traces, axis },
      { title: `Forecast − measured (±${tolerance} ${unit} shaded)`, height: 80, traces: errors, tolerance },
    ];
  });
  // The flat tail is not scored, and would squeeze the ferment into a corner.
  const lastDay = Math.max(...medoid.plato.far.hours, ...medoid.plato.near.hours) / 24;
  draw(chart, panels, batch.key, { autorangeoptions: { clipmax: 1.05 * lastDay } });
}

// While `revision` stays the same, Plotly keeps the reader's zoom.
function draw(chart, panels, revision, xaxis = {}) {
  chart.hidden = !panels.length;
  const plot_px = panels.reduce((sum, panel) => sum + panel.height + PANEL_GAP_PX, 0);
  const grid = { gridcolor: "#eceeef", zeroline: false };
  const layout = {
    uirevision: revision,
    height: plot_px + 112,
    margin: { l: 38, r: 8, t: 66, b: 46 },
    font: { family: "system-ui, sans-serif", size: 12, color: COLOURS.measured },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", tracegroupgap: 0 },
    hoverlabel: { align: "left" },
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger scrolls the page
    xaxis: { ...grid, title: { text: "Days from the pitch" }, anchor: "free", position: 0, ...xaxis },
    annotations: [],
    shapes: [],
  };
  const [traces, inLegend] = [[], new Set([undefined])];
  let top = 1;
  panels.forEach((panel, at) => {
    top -= PANEL_GAP_PX / plot_px;
    const bottom = Math.max(top - panel.height / plot_px, 0);
    // Numbered from the last panel, so that a zoomed axis keeps its name when a first alert adds the strip.
    const number = at === panels.length - 1 ? "" : panels.length - at;
    layout[`yaxis${number}`] = { ...grid, domain: [bottom, top], ...panel.axis };
    const place = { xref: "paper", yref: "paper", x: 0, y: top, xanchor: "left", yanchor: "bottom" };
    layout.annotations.push({ ...place, text: `<b>${panel.title}</b>`, showarrow: false });
    if (panel.tolerance) {
      const span = { xref: "paper", x0: 0, x1: 1, yref: `y${number}`, y0: -panel.tolerance, y1: panel.tolerance };
      layout.shapes.push({ ...span, type: "rect", layer: "below", fillcolor: "#1c8a4a22", line: { width: 0 } });
    }
    for (const trace of panel.traces.filter((trace) => trace?.x.length)) {
      const showlegend = !trace.fill && !inLegend.has(trace.name);
      if (showlegend) inLegend.add(trace.name);
      traces.push({ ...trace, yaxis: `y${number}`, showlegend });
    }
    top = bottom;
  });
  const modeBarButtons = [["zoom2d", "pan2d", "autoScale2d"]];
  const tools = { displaylogo: false, displayModeBar: true, modeBarButtons };
  chart.style.height = `${layout.height}px`;
  Plotly.react(chart, traces, layout, { ...tools, responsive: true, doubleClick: "autosize" });
}
