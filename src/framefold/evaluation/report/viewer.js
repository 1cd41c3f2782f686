// Fills the figures of viewer.py from the data of drawings.py. A user's text is only ever set as text.
(async () => {
  const element = (id) => document.getElementById(id);
  const data = await unpacked(element("panels").dataset.drawings);
  while (!Bokeh.documents[0]?.is_idle) await new Promise((resolve) => setTimeout(resolve, 20));
  const named = (name) => Bokeh.documents[0].get_model_by_name(name);
  const times = named("times");
  const keyLines = [...element("keys").querySelectorAll("tr")];
  let timeline;
  let traces = {};

  async function unpacked(base64) {
    const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  }

  function summed(differences) {
    let total = 0;
    return differences.map((difference) => (total += difference));
  }

  function onAxis(place, of = timeline) {
    return (of.origin + place * of.grain) / data.scale.unit;
  }

  function inWords(place) {
    const value = onAxis(place);
    if (data.scale.kind === "datetime") return new Date(value).toISOString().slice(0, 19).replace("T", " ");
    return data.scale.name === "row" ? `row ${value.toLocaleString("en")}` : `${value.toLocaleString("en")} s`;
  }

  function bandsOf(of) {
    return data.bands.flatMap((name, level) => {
      const band = of.bands[name];
      const isFlag = name === "wrong" || name === "alarm";
      return summed(band.from).map((from, i) => ({
        left: onAxis(from, of),
        right: onAxis(from + band.length[i], of),
        top: level + 0.1,
        bottom: level + 0.9,
        colour: data.colours[isFlag ? "flag" : band.class[i]] ?? data.colours.other,
        name: isFlag ? name : (data.classes[band.class[i]] ?? "(another class)"),
      }));
    });
  }

  // A trace has blocks, for buckets of several rows, and a line through single readings, which NaN breaks.
  function signalTrace({ zero, unit, low, rise }) {
    const trace = { blocks: [], line: [] };
    const afterGaps = new Set(timeline.buckets.after_gaps);
    summed(timeline.buckets.from).forEach((from, i) => {
      const [x, length] = [onAxis(from), timeline.buckets.length[i]];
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
    const line = summed(at).flatMap((place, i) => {
      const point = { x: onAxis(place), y: score[i] };
      return afterGaps.has(i) ? [{ x: point.x, y: NaN }, point] : [point];
    });
    return { blocks: [], line };
  }

  function fill(name, records) {
    const source = named(name);
    source.data = Object.fromEntries(source.columns().map((column) => [column, records.map((each) => each[column])]));
  }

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
      const isAlone = (point, i) => !isNaN(point.y) && isNaN(line[i - 1]?.y) && isNaN(line[i + 1]?.y);
      fill(`${name} blocks`, blocks);
      fill(`${name} line`, line);
      fill(`${name} dots`, line.filter(isAlone));
    }
    const options = listedMarks().map((mark, i) => new Option(`${inWords(mark.at)}: ${mark.words}`, i));
    const prompt = options.length ? "Go to a mistake or an alarm, worst first…" : "No mistakes or alarms";
    element("marks").replaceChildren(new Option(prompt, ""), ...options);
    zoom(-Infinity, Infinity);
    fitHeights();
  }

  function zoom(start, end) {
    const [first, last] = [onAxis(0), onAxis(timeline.end)];
    const width = Math.min(Math.max(end - start, onAxis(20) - first), last - first);
    start = Math.max(first, Math.min(start, last - width));
    times.setv({ start, end: start + width });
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
      const [low, high] = [heights.reduce((a, b) => Math.min(a, b)), heights.reduce((a, b) => Math.max(a, b))];
      const margin = (high - low || Math.abs(high) || 1) * 0.08;
      named(`${name} heights`).setv({ start: low - margin, end: high + margin });
    }
  }

  function drawOverview(canvas, of) {
    [canvas.width, canvas.height] = [800, 10 * data.bands.length];
    const brush = canvas.getContext("2d");
    const pixel = (x) => Math.floor((canvas.width * (x - onAxis(0, of))) / (onAxis(of.end, of) - onAxis(0, of)));
    for (const { left, right, top, colour } of bandsOf(of)) {
      brush.fillStyle = colour;
      brush.fillRect(pixel(left), 10 * top, Math.max(1, pixel(right) - pixel(left)), 8);
    }
  }

  const moves = { earlier: [-0.5, -0.5], later: [0.5, 0.5], closer: [0.25, -0.25], wider: [-0.5, 0.5] };
  for (const [id, [startBy, endBy]] of Object.entries(moves)) {
    element(id).onclick = () => {
      const width = times.end - times.start;
      zoom(times.start + startBy * width, times.end + endBy * width);
    };
  }
  element("whole").onclick = () => {
    element("marks").value = "";
    zoom(-Infinity, Infinity);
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
