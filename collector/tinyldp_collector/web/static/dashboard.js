// Fetches the panels that are in view, keeps them fresh, and searches as one types.
// All markup comes from the server's templates, which escape every label.

const REFRESH_MS = 5000;
const TYPING_MS = 250;

const live = document.querySelector("#live");
const filters = document.querySelector("#filters");
const search = document.querySelector("input[type=search]");
let paused = false;

function showState(state) {
  live.dataset.state = state;
  live.textContent = { live: "Live", paused: "Paused", offline: "Offline" }[state];
}

function notice(message) {
  const paragraph = document.createElement("p");
  paragraph.className = "notice failure";
  paragraph.setAttribute("role", "alert");
  paragraph.textContent = message;
  return paragraph;
}

class Panel {
  constructor(element) {
    this.element = element;
    // From the origin, because fetch refuses a URL that holds the login of the address bar.
    this.source = new URL(element.dataset.source, location.origin + location.pathname);
    this.visible = this.loading = false;
    this.outdated = true;
    this.html = null;
    new IntersectionObserver((entries) => {
      this.visible = entries.at(-1).isIntersecting;
      if (this.visible && this.outdated) this.load();
    }, { rootMargin: "600px" }).observe(element);
  }

  // Replacing the content would take away the reader's focus or selection.
  get inUse() {
    const selection = getSelection();
    return this.element.querySelector(":focus-visible") !== null ||
      (!selection.isCollapsed && selection.containsNode(this.element, true));
  }

  refresh() {
    if (this.visible && !this.inUse) this.load();
  }

  searchFor(text) {
    this.source.searchParams.set("search", text);
    this.source.searchParams.delete("page");
    this.outdated = true;
    this.element.ariaBusy = "true";
    if (this.visible) this.load();
  }

  async load() {
    if (this.loading) return;
    this.loading = true;
    this.outdated = false;
    try {
      const response = await fetch(this.source);
      const text = await response.text();
      if (response.ok) this.show(text);
      else this.fail(text);
      if (!paused) showState("live");
    } catch {
      this.fail("The server cannot be reached.");
      if (!paused) showState("offline");
    }
    this.loading = false;
    if (this.outdated) this.load();
    else this.element.ariaBusy = "false";
  }

  show(html) {
    if (html === this.html) return;
    const open = [...this.element.querySelectorAll("details")].map((each) => each.open);
    this.element.innerHTML = this.html = html;
    this.element.querySelectorAll("details").forEach((each, index) => {
      each.open = open[index] ?? each.open;
    });
  }

  // The last answer stays, under a notice that says why it is not fresh.
  fail(message) {
    this.html = null;
    if (this.element.querySelector(".failure")?.textContent === message) return;
    this.element.querySelectorAll(".failure, .waiting").forEach((each) => each.remove());
    this.element.prepend(notice(message));
  }
}

const panels = [...document.querySelectorAll(".panel")].map((element) => new Panel(element));

function withSearch(address, text) {
  const url = new URL(address);
  if (text) url.searchParams.set("search", text);
  else url.searchParams.delete("search");
  url.searchParams.delete("page");
  return url.search || "./";
}

function applySearch() {
  const text = search.value;
  history.replaceState(null, "", withSearch(location.href, text));
  for (const link of filters.querySelectorAll("a")) link.href = withSearch(link.href, text);
  for (const card of document.querySelectorAll("[data-name]")) {
    card.hidden = !card.dataset.name.toLowerCase().includes(text.toLowerCase());
  }
  for (const panel of panels) {
    if ("searchable" in panel.element.dataset) panel.searchFor(text);
  }
}

let typing;
search?.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(applySearch, TYPING_MS);
});

for (const select of document.querySelectorAll("select")) {
  select.addEventListener("change", () => filters.requestSubmit());
}

if (live) {
  // On a phone the metrics are one scrolling line.
  const current = document.querySelector(".metrics [aria-current]");
  current.parentElement.scrollLeft = current.offsetLeft - innerWidth / 3;
  live.hidden = false;
  live.addEventListener("click", () => {
    paused = !paused;
    showState(paused ? "paused" : "live");
  });
  setInterval(() => {
    if (!paused && !document.hidden) panels.forEach((panel) => panel.refresh());
  }, REFRESH_MS);
}
