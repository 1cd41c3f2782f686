// Fills the figures of viewer.py from the data of drawings.py. A user's text is never set as HTML.
// A *place* is a whole number of `grain`s from a timeline's `origin`. `onAxis` turns it into the plots' x.
(async () => {
  const element = (id) => document.getElementById(id);
  const data = await unpacked(element("panels").dataset.drawings);
  while (!Bokeh.documents[0]?.is_idle) await new Promise((resolve) => setTimeout(resolve, 20));
  const named = (name) => Bokeh.documents[0].get_model_by_name(name);
  const times = named("times");
  const keyLines = [...element("keys").querySelectorAll("tr")];
  const NARROWEST_VIEW = 20; // in places
  let timeline; // the one that is shown
  let traces = {};

  async function unpacked(base64) {
    const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  }

  function runningTotals(differences) {
    let total = 0;
    return differences.map((difference) => (total += difference));
  }

  function onAxis(place, drawing = timeline) {
    return (drawing.origin + place * drawing.grain) / data.scale.unit;
  }

  function inWords(place) {
    const value = onAxis(place);
    if (data.scale.kind === "datetime") return new Date(value).toISOString().slice(0, 19).replace("T", " ");
    return data.scale.name === "row" ? `row ${value.toLocaleString("en")}` : `${value.toLocaleString("en")} s`;
  }

  function bandsOf(drawing) {
    return data.bands.flatMap((name, level) => {
      const band = drawing.bands[name];
      const isFlag = name === "wrong" || name === "alarm";
      return runningTotals(band.from).map((from, i) => ({
        left: onAxis(from, drawing),
        right: onAxis(from + band.length[i], drawing),
        top: level + 0.1,
        bottom: level + 0.9,
        colour: data.colours[isFlag ? "flag" : band.class[i]] ?? data.colours.other,
        name: isFlag ? name : (data.classes[band.class[i]] ?? "(another class)"),
      }));
    });
  }

  // A trace has a block for each bucket of several rows, and a line through single readings. A NaN breaks the line.
  // A bucket's lowest reading is `zero + unit * low`, and its highest is `unit * rise` more.
  function signalTrace({ zero, unit, low, rise }) {
    const trace = { blocks: [], line: [] };
    const afterGaps = new Set(timeline.buckets.after_gaps);
    runningTotals(timeline.buckets.from).forEach((from, i) => {
      const x = onAxis(from);
      const length = timeline.buckets.length[i];
      const isBlock = length || rise[i];
      const y = low[i] === null ? NaN : zero + unit * low[i];
      if (afterGaps.has(i)) trace.line.push({ x, y: NaN });
      trace.line.push({ x, y: isBlock ? NaN : y });
      if (isBlock && low[i] !== null) {
        trace.blocks.push({ left: x, right: onAxis(from + length), bottom: y, top: y + unit * rise[i] });
      }
    });
    return trace;
  }

  function anomalyTrace({ at, score, after_gaps }) {
    const afterGaps = new Set(after_gaps);
    const line = runningTotals(at).flatMap((place, i) => {
      const point = { x: onAxis(place), y: score[i] };
      return afterGaps.has(i) ? [{ x: point.x, y: NaN }, point] : [point];
    });
    return { blocks: [], line };
  }

  function fill(name, records) {
    const source = named(name);
    source.data = Object.fromEntries(source.columns().map((column) => [column, records.map((each) => each[column])]));
  }

  // The menu leaves out the last marks, which are those of the featured decisions.
  function listedMarks() {
    return timeline.marks.slice(0, timeline.marks.length - timeline.featured.length);
  }

  function show(index) {
    timeline = data.timelines[index];
    keyLines.forEach((line, i) => line.classList.toggle("chosen", i === index));
    element("shown").textContent = keyLines[index].querySelector("button").title;
    traces = Object.fromEntries(timeline.signals.map((signal, i) => [`signal ${i}`, signalTrace(signal)]));
    if (data.bands.includes("alarm")) traces.anomaly = anomalyTrace(timeline.anomaly);
    fill("bands", bandsOf(timeline));
    for (const [name, { blocks, line }] of Object.entries(traces)) {
      // A line cannot show a point that has no neighbour, so that gets a dot.
      const isAlone = (point, i) => !isNaN(point.y) && isNaN(line[i - 1]?.y) && isNaN(line[i + 1]?.y);
      fill(`${name} blocks`, blocks);
      fill(`${name} line`, line);
      fill(`${name} dots`, line.filter(isAlone));
    }
    const options = listedMarks().map((mark, i) => new Option(`${inWords(mark.at)}: ${mark.words}`, i));
    const prompt = options.length ? "Go to a mistake or an alarm, worst first…" : "No mistakes or alarms";
    element("marks").replaceChildren(new Option(prompt, ""), ...options);
    showAll();
    fitHeights();
  }

  // The view stays within the timeline.
  function zoom(start, end) {
    const [first, last] = [onAxis(0), onAxis(timeline.end)];
    const width = Math.min(Math.max(end - start, onAxis(NARROWEST_VIEW) - first), last - first);
    start = Math.max(first, Math.min(start, last - width));
    times.setv({ start, end: start + width });
  }

  function showAll() {
    zoom(-Infinity, Infinity);
  }

  function goTo(index) {
    const mark = timeline.marks[index];
    if (mark) zoom(onAxis(mark.from), onAxis(mark.to));
  }

  // Each panel is scaled to what is in view, so a spike elsewhere does not flatten it.
  function fitHeights() {
    for (const [name, { blocks, line }] of Object.entries(traces)) {
      const inView = (left, right) => right >= times.start && left <= times.end;
      const heights = [
        ...blocks.filter(({ left, right }) => inView(left, right)).flatMap(({ bottom, top }) => [bottom, top]),
        ...line.filter(({ x, y }, i) => !isNaN(y) && inView(line[i - 1]?.x ?? x, line[i + 1]?.x ?? x)).map(({ y }) => y),
      ];
      if (!heights.length) continue;
      const low = heights.reduce((a, b) => Math.min(a, b));
      const high = heights.reduce((a, b) => Math.max(a, b));
      const margin = (high - low || Math.abs(high) || 1) * 0.08;
      named(`${name} heights`).setv({ start: low - margin, end: high + margin });
    }
  }

  function drawOverview(canvas, drawing) {
    const bandPixels = 10;
    canvas.width = 800;
    canvas.height = bandPixels * data.bands.length;
    const brush = canvas.getContext("2d");
    const [first, last] = [onAxis(0, drawing), onAxis(drawing.end, drawing)];
    const pixel = (x) => Math.floor((canvas.width * (x - first)) / (last - first));
    for (const { left, right, top, colour } of bandsOf(drawing)) {
      brush.fillStyle = colour;
      brush.fillRect(pixel(left), bandPixels * top, Math.max(1, pixel(right) - pixel(left)), bandPixels - 2);
    }
  }

  // How far each button moves the start and the end of the view, as shares of its width.
  const moves = { earlier: [-0.5, -0.5], later: [0.5, 0.5], closer: [0.25, -0.25], wider: [-0.5, 0.5] };
  for (const [id, [startBy, endBy]] of Object.entries(moves)) {
    element(id).onclick = () => {
      const width = times.end - times.start;
      zoom(times.start + startBy * width, times.end + endBy * width);
    };
  }
  element("whole").onclick = () => {
    element("marks").value = "";
    showAll();
  };
  element("marks").onchange = (event) => goTo(event.target.value);
  keyLines.forEach((line, index) => {
    line.onclick = () => show(index);
    drawOverview(line.querySelector("canvas"), data.timelines[index]);
  });
  document.querySelectorAll("button.featured").forEach((button, number) => {
    button.onclick = () => {
      show(data.timelines.findIndex((each) => each.featured.includes(number)));
      goTo(listedMarks().length + timeline.featured.indexOf(number));
      element("shown").scrollIntoView();
    };
  });
  times.change.connect(fitHeights);
  show(0);
})();
