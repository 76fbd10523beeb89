// Light or dark: the system's choice until the reader makes one.

import { h } from "./dom.js";

export function themeButton() {
  const root = document.documentElement;
  root.style.colorScheme = localStorage.getItem("theme") ?? "";
  const onclick = () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.style.colorScheme = (root.style.colorScheme || system) === "dark" ? "light" : "dark";
    localStorage.setItem("theme", root.style.colorScheme);
  };
  const name = "Switch between light and dark";
  return h("button", { class: "theme", onclick, "aria-label": name, title: name });
}
