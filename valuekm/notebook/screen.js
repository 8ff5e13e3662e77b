// Draws the explorer's finding and chart. All explorers on a page share one copy of Vega.
const EMBED = Symbol.for("valuekm.vegaEmbed");
const REST_MS = 700;
const CLICKS_MS = 600;

// The bundle sets globals, which may belong to another version of Vega on this page.
async function load(script) {
  const theirs = { vega: window.vega, vegaLite: window.vegaLite, vegaEmbed: window.vegaEmbed };
  const url = URL.createObjectURL(new Blob([script], { type: "text/javascript" }));
  await import(url);
  URL.revokeObjectURL(url);
  const embed = window.vegaEmbed;
  Object.assign(window, theirs);
  return embed;
}

function embedder(model) {
  return (
    window[EMBED] ??
    new Promise((resolve) => {
      model.on("msg:custom", (_, [script]) => resolve((window[EMBED] ??= load(script))));
      model.send("vega");
    })
  );
}

function theme(element) {
  const background = getComputedStyle(element).backgroundColor;
  const [red, green, blue] = background.match(/[\d.]+/g) ?? [255, 255, 255];
  return { theme: +red + +green + +blue < 384 ? "dark" : undefined, config: { background } };
}

// Jupyter takes keys for its shortcuts from any focused element but a text box: an arrow would leave
// a slider where it is, and an "x" typed to find a choice would cut the cell.
function keepKeys({ target }) {
  if (target.matches("select, .noUi-handle")) target.dataset.lmSuppressShortcuts = "true";
}

async function render({ model: canvas, el }) {
  const model = await canvas.widget_manager.get_model(canvas.get("screen"));
  const part = (name) => el.appendChild(Object.assign(document.createElement("div"), { className: name }));
  const [progress, problem, finding, chart] = ["vk-progress", "vk-problem", "vk-finding", "vk-chart"].map(part);
  el.classList.add("vk-screen", "tex2jax_ignore", "mathjax_ignore");
  problem.setAttribute("role", "alert");
  progress.setAttribute("role", "status");
  const library = embedder(model);
  let drawn, wanted, resting, clicking, queue = Promise.resolve();

  async function paint(shown) {
    const embed = await library;
    if (shown !== wanted) return; // a newer one is waiting
    // Drawn aside and then swapped in, so that the page neither blinks nor jumps.
    const place = document.createElement("div");
    const options = { ...model.get("embed_options"), ...theme(el), mode: "vega-lite" };
    const { $schema, ...spec } = JSON.parse(shown.spec ?? null) ?? {};
    const next = spec.layer && (await embed(place, spec, options));
    finding.innerHTML = shown.finding ?? "";
    chart.replaceChildren(place);
    drawn?.finalize();
    drawn = next;
    el.classList.add("vk-live");
    clearTimeout(resting);
    resting = setTimeout(() => model.send("copy"), REST_MS);
  }

  function draw() {
    const shown = (wanted = { ...model.get("shown") });
    clearTimeout(resting);
    queue = queue
      .then(() => paint(shown))
      .catch((error) => {
        finding.innerHTML = shown.finding ?? "";
        chart.textContent = `The chart could not be drawn: ${error.message}`;
      });
  }

  function status() {
    problem.textContent = model.get("problem");
    el.classList.toggle("vk-stale", Boolean(model.get("problem")));
    el.classList.toggle("vk-busy", model.get("busy"));
    progress.textContent = model.get("busy") ? "Fitting…" : "";
  }

  function wait() {
    const rested = model.get("waiting");
    clearTimeout(clicking);
    if (rested) clicking = setTimeout(() => model.send({ rested }), CLICKS_MS);
  }

  model.on("change:shown", draw);
  model.on("change:problem change:busy", status);
  model.on("change:waiting", wait);
  const themes = new MutationObserver(draw);
  themes.observe(document.body, { attributeFilter: ["data-jp-theme-name", "data-vscode-theme-kind"] });
  status();
  wait();
  // The theme can be read only once the element is on the page.
  const attached = new ResizeObserver(() => {
    if (!el.isConnected) return;
    attached.disconnect();
    el.closest(".vk-explorer")?.addEventListener("focusin", keepKeys);
    draw();
  });
  attached.observe(el);
  return () => {
    model.off("change:shown", draw);
    model.off("change:problem change:busy", status);
    model.off("change:waiting", wait);
    themes.disconnect();
    attached.disconnect();
    clearTimeout(resting);
    drawn?.finalize();
  };
}

export default { render };
