// Draws each chart as it nears the screen, from the JSON that figures.py put in the page.
(() => {
  const { definitions, sources, whole } = JSON.parse(document.getElementById("charts").textContent);
  // The content security policy allows neither generated code nor injected styles.
  const options = {
    ast: true,
    logLevel: 1, // Errors only: a series with no anomalies is no cause for a warning.
    renderer: "svg",
    actions: false,
    defaultStyle: false,
    tooltip: { disableDefaultStyle: true },
  };
  if (whole) return vegaEmbed("#whole", whole, options);

  async function draw(figure) {
    const number = figure.dataset.chart;
    const source = sources[number];
    const plot = figure.querySelector(".plot");
    if (!source.points) {
      const response = await fetch(source.url);
      if (!response.ok) return (plot.textContent = "This chart is out of date. Reload the page.");
      source.points = await response.json();
    }
    if (number !== figure.dataset.chart) return;
    const spec = {
      ...definitions[source.kind],
      data: { values: [source.points] },
      width: plot.clientWidth,
      height: plot.clientHeight,
      autosize: { type: "fit", contains: "padding" },
      padding: 2,
      background: null,
    };
    figure.drawn?.finalize();
    figure.drawn = await vegaEmbed(plot, spec, options);
    plot.setAttribute("role", "img");
    plot.setAttribute("aria-label", `History of ${source.title}`);
    figure.classList.add("drawn");
  }

  const sizes = new ResizeObserver((entries) => {
    for (const { target, contentRect } of entries) {
      if (contentRect.width && contentRect.width !== target.drawnWidth) {
        target.drawnWidth = contentRect.width;
        draw(target);
      }
    }
  });
  const nearing = new IntersectionObserver(
    (entries) => entries.forEach((entry) => entry.isIntersecting && sizes.observe(entry.target)),
    { rootMargin: "800px" },
  );
  document.querySelectorAll("[data-chart]").forEach((figure) => nearing.observe(figure));

  document.addEventListener("change", ({ target }) => {
    if (!target.matches("[data-metric]")) return;
    const figure = target.closest(".explorer").querySelector("[data-chart]");
    figure.dataset.chart = target.value;
    draw(figure);
  });
})();
