// This fetches the page again and again, and swaps in the new content. It says so when no fresh page has come for too long.
(() => {
  const interval = document.body.dataset.every * 1000;
  const isStatic = "static" in document.body.dataset;
  const staleAfter = (isStatic ? 10 : 3) * interval;
  const banner = document.getElementById("stale");
  const content = () => document.getElementById("live");

  // A served page is as old as its arrival, whatever this machine's clock says. A file may have lain for days.
  const timeOfContent = () => isStatic ? Number(content().dataset.made) : Date.now();
  let madeAt = timeOfContent();
  let isFetching = false;
  // This is what the server last answered in the place of a page. It is empty if it gave a page, or no answer.
  let refusal = "";

  function showIfStale() {
    const isStale = Date.now() - madeAt > staleAfter;
    const since = new Date(madeAt).toLocaleString("en-GB", {dateStyle: "medium", timeStyle: "long"});
    const why = refusal ? `it is from ${since}, and the server now answers ${refusal}` : `nothing has come from the prober since ${since}`;
    const text = `This page is out of date: ${why}. What it shows may no longer be true.`;
    document.body.classList.toggle("stale", isStale);
    if (banner.textContent !== text) {
      banner.textContent = text;
    }
    banner.hidden = !isStale;
    document.title = (isStale ? "[stale] " : "") + document.title.replace("[stale] ", "");
  }

  // The element that has the focus is found again in the new content by its key, and by its place among those with that key.
  const keyOf = element => [element.parentNode?.className, element.getAttribute("href"), element.getAttribute("aria-label")].join();
  const focusableWith = key => [...content().querySelectorAll("a, button, [tabindex]")].filter(element => keyOf(element) === key);
  const scrollingPanes = () => [...content().querySelectorAll(".scroll")];

  // This keeps the focus, what has been typed into the filter, and how far each table is scrolled.
  function swapContent(page) {
    const focusKey = keyOf(document.activeElement);
    const focusIndex = focusableWith(focusKey).indexOf(document.activeElement);
    const filter = content().querySelector("input");
    const isTyping = filter === document.activeElement;
    const scrolled = scrollingPanes().map(pane => pane.scrollLeft);
    content().replaceWith(page.getElementById("live"));
    if (filter) {
      content().querySelector("input")?.replaceWith(filter);
    }
    (isTyping ? filter : focusableWith(focusKey)[focusIndex])?.focus({preventScroll: true});
    scrollingPanes().forEach((pane, i) => {
      pane.scrollLeft = scrolled[i] ?? 0;
    });
    document.title = page.title;
    madeAt = timeOfContent();
  }

  // The words may be those of our own page for a problem, of a proxy's page, or plain text.
  function describeRefusal(reply, page) {
    const words = (page.getElementById("problem") ?? page.body).textContent.replace(/\s+/g, " ").trim();
    const mostLetters = 300;
    const shown = words.length > mostLetters ? words.slice(0, mostLetters) + "…" : words;
    return shown ? `${reply.status}, “${shown}”` : String(reply.status);
  }

  async function fetchAndSwap() {
    const url = location.origin + location.pathname + location.search;
    const reply = await fetch(url, {cache: "no-store", signal: AbortSignal.timeout(3 * interval)});
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    // A page that already shows a problem is as fresh as the last time that the server gave one.
    const isWanted = reply.ok || document.getElementById("problem");
    if (!isWanted || !page.getElementById("live")) {
      refusal = describeRefusal(reply, page);
      return;
    }
    refusal = "";
    const hasSameStyle = page.querySelector("style").textContent === document.querySelector("style").textContent;
    if (hasSameStyle) {
      swapContent(page);
    } else {
      // The prober has been upgraded, and its content needs the new style.
      location.reload();
    }
  }

  async function refresh() {
    // Someone who is copying an error keeps it, for as long as the page is fresh.
    const isCopying = !getSelection().isCollapsed && Date.now() - madeAt < 2 * interval;
    if (isFetching || isCopying) {
      return;
    }
    if (location.protocol === "file:") {
      location.reload();
      return;
    }
    isFetching = true;
    try {
      await fetchAndSwap();
    } catch {
      refusal = ""; // the banner says so, once the page is stale
    }
    isFetching = false;
    showIfStale();
  }

  showIfStale();
  setInterval(showIfStale, 1000);
  setInterval(refresh, interval);
  document.addEventListener("visibilitychange", () => {
    if (!document.hidden) {
      refresh();
    }
  });
})();
