// Keeps the widget's button clear of what the page pins to the window, such as a cookie bar.

const CHECK_MS = 400;
const GAP_PX = 8;
const PROBE_STEP_PX = 20;
// Anything taller is a backdrop or the page's whole frame, and only its controls are in the way.
const TALLEST_BAR = 0.75;
const CONTROLS = "a[href], button, input, select, textarea, iframe, [role=button]";

// The page's topmost element at a point, even inside a shadow tree.
function elementAt(root, x, y, host) {
  const found = root.elementsFromPoint(x, y).find((each) => each !== host && each.getRootNode() === root);
  return (found?.shadowRoot && elementAt(found.shadowRoot, x, y, host)) || found;
}

function obstacleAt(x, y, host) {
  const found = elementAt(document, x, y, host);
  let pinned = found;
  while (pinned && !["fixed", "sticky"].includes(getComputedStyle(pinned).position)) {
    pinned = pinned.parentElement ?? pinned.getRootNode().host;
  }
  if (!pinned) return undefined;
  const boxes = [pinned, found.closest(CONTROLS)].map((each) => each?.getBoundingClientRect());
  return boxes.find((box) => box && box.height < TALLEST_BAR * innerHeight);
}

// How far a box must rise to cover nothing. It is 0 if there is no such place.
function liftFor({ left, right, top, bottom }, host) {
  let lift = 0;
  while (top - lift >= 0) {
    const tops = [];
    for (let x = left + 1; x < right + PROBE_STEP_PX; x += PROBE_STEP_PX) {
      for (const y of [top + 1, (top + bottom) / 2, bottom - 1]) {
        tops.push(obstacleAt(Math.min(x, right - 1), y - lift, host)?.top ?? Infinity);
      }
    }
    if (Math.min(...tops) === Infinity) return lift;
    lift = Math.max(lift + GAP_PX, bottom - Math.min(...tops) + GAP_PX);
  }
  return 0;
}

// Bars slide in and out for reasons that no event reports, so it looks again and again.
function keepClear(frame, button, host) {
  function place() {
    if (document.hidden || button.hidden) return;
    frame.style.setProperty("--lift", `${liftFor(frame.getBoundingClientRect(), host)}px`);
  }
  place();
  setInterval(place, CHECK_MS);
}
