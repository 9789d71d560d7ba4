// Runs first in every previewed page, and stands in for what its sandbox refuses. It has no more
// rights than the page itself.
"use strict";

(() => {
  // Storage throws where there is no origin. This one lasts as long as the page.
  function storage() {
    const items = Object.create(null);
    const methods = {
      getItem: (key) => items[key] ?? null,
      setItem: (key, value) => void (items[key] = String(value)),
      removeItem: (key) => void delete items[key],
      clear: () => Object.keys(items).forEach((key) => delete items[key]),
      key: (index) => Object.keys(items)[index] ?? null,
      get length() {
        return Object.keys(items).length;
      },
    };
    return new Proxy(items, {
      get: (_, key) => (key in methods ? methods : items)[key],
      set: (_, key, value) => Reflect.set(items, key, String(value)),
    });
  }
  for (const name of ["localStorage", "sessionStorage"]) Object.defineProperty(window, name, { value: storage() });
  Object.defineProperty(document, "cookie", { get: () => "", set: () => {} });

  // No window may open, and `download` is ignored for a file of another origin, as all are here.
  function retarget(event) {
    const link = event.target.closest?.("a[href]");
    if (link?.protocol === "data:" || link?.protocol === "blob:") link.download ||= "";
    else if (!link || link.origin !== location.origin) return;
    else if (link.hasAttribute("download")) link.search = "rigci-download";
    link.target = "_self";
  }
  addEventListener("click", retarget, { capture: true });
})();
