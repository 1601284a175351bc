// The catalogue shows only its first matches: laying out thousands of rows would stall the page.
document.getElementById("catalogue-search")?.addEventListener("input", ({ target }) => {
  const words = target.value.toLowerCase().split(/\s+/);
  let room = 200;
  for (const row of [...document.getElementById("dbt-entries").rows]) {
    const text = row.words ??= row.textContent.toLowerCase();
    row.hidden = !(words.every((word) => text.includes(word)) && room-- > 0);
  }
});

// The lineage graph: the whole of a small project, or the nearest relatives of one node.
(() => {
  const data = document.getElementById("lineage-data");
  if (!data) return;
  const MOST = 80, WIDEST = 14, WIDTH = 168, HEIGHT = 40, ACROSS = 206, DOWN = 50, EDGE = 14;
  const [input, names, all, caption, link, canvas, svg] =
    ["input", "datalist", "button", "[role=status]", "a", ".canvas", "svg"]
      .map((selector) => data.parentElement.querySelector(selector));

  // Nodes come worst first, so a lower index is the one to keep when space runs out.
  const nodes = JSON.parse(data.textContent).map(([name, kind, status, parents, anchor], index) =>
    ({ name, kind, status, parents, anchor, index, children: [] }));
  for (const node of nodes) {
    node.parents = node.parents.map((index) => nodes[index]);
    for (const parent of node.parents) parent.children.push(node);
  }
  const isBad = (node) => ["error", "fail", "warn"].includes(node.status);

  // Each generation of ancestors or descendants, nearest first.
  function generations(start, way) {
    const seen = new Set([start]), found = [];
    for (let edge = [start]; edge.length; found.push(edge)) {
      edge = edge.flatMap((node) => node[way]).filter((node) => !seen.has(node) && seen.add(node));
    }
    return found;
  }

  function nearest(chosen, up, down) {
    const shown = new Set([chosen]);
    for (let step = 0; step < Math.max(up.length, down.length); step++) {
      for (const [generation = [], back] of [[up[step], "children"], [down[step], "parents"]]) {
        generation
          .filter((node) => node[back].some((other) => shown.has(other)))
          .sort((a, b) => a.index - b.index)
          .slice(0, Math.min(step ? WIDEST : MOST / 2, MOST - shown.size))
          .forEach((node) => shown.add(node));
      }
    }
    return shown;
  }

  // Columns by the longest path from the left, and rows by the mean row of the parents.
  function layout(shown) {
    const within = (list) => list.filter((node) => shown.has(node));
    const depths = new Map(), columns = [], places = new Map();
    function depth(node) {
      if (!depths.has(node)) depths.set(node, Math.max(-1, ...within(node.parents).map(depth)) + 1);
      return depths.get(node);
    }
    for (const node of shown) {
      const feeds = within(node.parents).length ? [] : within(node.children).map(depth);
      (columns[feeds.length ? Math.min(...feeds) - 1 : depth(node)] ??= []).push(node);
    }
    const tallest = Math.max(...columns.filter(Boolean).map((column) => column.length));
    columns.forEach((column, across) => {
      const level = (node) => {
        const rows = within(node.parents).map((parent) => places.get(parent).y);
        return rows.length ? rows.reduce((a, b) => a + b) / rows.length : 1e9;
      };
      column.sort((a, b) => level(a) - level(b)).forEach((node, row) => places.set(node,
        { x: EDGE + across * ACROSS, y: EDGE + (row + (tallest - column.length) / 2) * DOWN }));
    });
    svg.setAttribute("width", 2 * EDGE + (columns.length - 1) * ACROSS + WIDTH);
    svg.setAttribute("height", 2 * EDGE + (tallest - 1) * DOWN + HEIGHT);
    return places;
  }

  function add(parent, tag, attributes, text = "") {
    const element = parent.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
    element.textContent = text;
    return element;
  }

  function draw(places, chosen) {
    svg.replaceChildren();
    for (const [node, to] of places) {
      for (const parent of node.parents.filter((parent) => places.has(parent))) {
        const x = places.get(parent).x + WIDTH, y = places.get(parent).y + HEIGHT / 2;
        const middle = (x + to.x) / 2, end = to.y + HEIGHT / 2;
        add(svg, "path", {
          class: isBad(node) && isBad(parent) ? "edge spreads" : "edge",
          d: `M${x} ${y}C${middle} ${y} ${middle} ${end} ${to.x} ${end}`,
        });
      }
    }
    for (const [node, { x, y }] of places) {
      const box = add(svg, "g", {
        class: `node ${node.status}${node === chosen ? " chosen" : ""}`,
        transform: `translate(${x} ${y})`, tabindex: 0, role: "button",
      });
      const short = node.name.length > 20 ? `${node.name.slice(0, 9)}…${node.name.slice(-10)}` : node.name;
      add(box, "title", {}, node.name);
      add(box, "rect", { width: WIDTH, height: HEIGHT, rx: 7 });
      add(box, "text", { x: 9, y: 17 }, short);
      add(box, "text", { x: 9, y: 32 }, `${node.kind} · ${node.status}`);
      box.addEventListener("click", () => show(node));
      box.addEventListener("keydown", ({ key }) => key === "Enter" && show(node));
    }
  }

  function show(chosen) {
    const [up, down] = ["parents", "children"].map((way) => chosen ? generations(chosen, way) : []);
    const places = layout(chosen ? nearest(chosen, up, down) : new Set(nodes));
    draw(places, chosen);
    const [above, below] = [up.flat().length, down.flat().length];
    const part = places.size <= above + below ? `; the nearest ${places.size - 1} are drawn` : "";
    caption.textContent = chosen ? `${chosen.name}: ${above} upstream, ${below} downstream${part}` : "";
    all.hidden = !chosen || nodes.length > MOST;
    link.hidden = !document.getElementById(chosen?.anchor || "-");
    link.href = `#${chosen?.anchor}`;
    const { x, y } = places.get(chosen ?? nodes[0]);
    canvas.scrollTo(chosen ? x - (canvas.clientWidth - WIDTH) / 2 : 0, y - canvas.clientHeight / 2);
  }

  input.addEventListener("input", () => {
    const typed = input.value.trim().toLowerCase();
    const found = nodes.filter((node) => node.name.toLowerCase().includes(typed));
    names.replaceChildren(...found.slice(0, 30).map((node) => new Option(node.name)));
    const meant = found.find((node) => node.name.toLowerCase() === typed) ?? (!found[1] && found[0]);
    if (meant) show(meant);
  });
  all.addEventListener("click", () => show(null));
  const root = nodes.find((node) => isBad(node) && !node.parents.some(isBad));
  if (nodes.length) show(nodes.length > MOST ? root ?? nodes[0] : null);
})();
