// Fetches the page again and swaps its content, keeping the focus and the scrolling. It says so when no fresh one has come.
(() => {
  const every = document.body.dataset.every * 1000, isStatic = "static" in document.body.dataset;
  const live = () => document.getElementById("live"), banner = document.getElementById("stale");
  const nameOf = stop => [stop.parentNode?.className, stop.getAttribute("href"), stop.getAttribute("aria-label")].join();
  const stopsLike = name => [...live().querySelectorAll("a, [tabindex]")].filter(stop => nameOf(stop) === name);
  const panes = () => [...live().querySelectorAll(".scroll")];
  // A served page is as old as its arrival, whatever this machine's clock says. A file may have lain for days.
  let made = isStatic ? +live().dataset.made : Date.now(), busy = false;

  function judge() {
    const age = Date.now() - made, isStale = age > (isStatic ? 10 : 3) * every;
    document.body.classList.toggle("stale", isStale);
    const text = "This page is out of date: nothing has come from the prober since " + new Date(made).toLocaleString() + ". What it shows may no longer be true.";
    if (banner.textContent !== text) banner.textContent = text;
    banner.hidden = !isStale;
    document.title = (isStale ? "[stale] " : "") + document.title.replace("[stale] ", "");
  }

  function swap(page) {
    const name = nameOf(document.activeElement), focused = stopsLike(name).indexOf(document.activeElement), scrolled = panes().map(pane => pane.scrollLeft);
    live().replaceWith(page.getElementById("live"));
    stopsLike(name)[focused]?.focus({preventScroll: true});
    panes().forEach((pane, i) => pane.scrollLeft = scrolled[i] ?? 0);
    document.title = page.title;
    made = isStatic ? +live().dataset.made : Date.now();
  }

  async function refresh() {
    // Someone who is copying an error keeps it, for as long as the page is fresh.
    if (busy || (!getSelection().isCollapsed && Date.now() - made < 2 * every)) return;
    if (location.protocol === "file:") return location.reload();
    busy = true;
    try {
      const reply = await fetch(location.origin + location.pathname + location.search, {cache: "no-store", signal: AbortSignal.timeout(3 * every)});
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      // After an upgrade, the content needs the new style.
      if (reply.ok && page.getElementById("live")) page.querySelector("style").textContent === document.querySelector("style").textContent ? swap(page) : location.reload();
    } catch {
      // The banner says it.
    }
    busy = false;
    judge();
  }

  judge();
  setInterval(judge, 1000);
  setInterval(refresh, every);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
})();
