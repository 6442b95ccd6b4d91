"use strict";
const search = document.getElementById("search");
const irreducible = document.getElementById("irreducible");
const buttons = [...document.querySelectorAll("button[aria-pressed]")];
const recipes = [...document.querySelectorAll(".recipe")].map((node) => ({
  node,
  debts: node.dataset.debts.split(" "),
  // Without the folded parts: every recipe expects the same locale files, and a log can say anything.
  words: [...node.children]
    .filter((child) => !child.matches(".folded"))
    .map((child) => child.textContent.toLowerCase())
    .join("\n"),
}));

function pressed(key) {
  return buttons.filter((button) => button.ariaPressed === "true" && key in button.dataset).map((button) => button.dataset[key]);
}

function filter() {
  const [states, debts, wanted] = [pressed("state"), pressed("debt"), search.value.trim().toLowerCase()];
  for (const { node, debts: owed, words } of recipes) {
    node.hidden = !(
      (!states.length || states.includes(node.dataset.state)) &&
      (!debts.length || debts.some((debt) => owed.includes(debt))) &&
      (!irreducible.checked || node.dataset.irreducible === "1") &&
      words.includes(wanted)
    );
  }
  const shown = recipes.filter(({ node }) => !node.hidden).length;
  document.getElementById("shown").value = `${shown.toLocaleString("en")} of ${recipes.length.toLocaleString("en")} shown`;
}

for (const button of buttons) {
  button.addEventListener("click", () => {
    button.ariaPressed = String(button.ariaPressed !== "true");
    filter();
  });
}
search.addEventListener("input", filter);
irreducible.addEventListener("change", filter);
filter();
