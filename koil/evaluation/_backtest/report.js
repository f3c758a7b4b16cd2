// The control for capacity. Its texts were all written by the backtest, and are only
// ever set as text.
const { steps, shifts } = JSON.parse(document.getElementById("steps").textContent);
const control = document.getElementById("capacity");

function show() {
  const step = steps[control.value];
  for (const element of document.querySelectorAll("[data-figure]")) {
    element.textContent = step[element.dataset.figure];
    element.dataset.says = element.textContent;
  }
  for (const marker of document.querySelectorAll("svg .marker")) {
    marker.setAttribute("transform", `translate(${shifts[control.value]})`);
  }
  control.setAttribute("aria-valuetext", step.capacity);
}

control.addEventListener("input", show);
control.disabled = false;
show();
