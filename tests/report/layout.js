// Lists the text on a page that a reader could not read whole.
() => {
  const faults = [];
  const pageWidth = document.documentElement.clientWidth;
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const range = document.createRange();
  for (let node; (node = walker.nextNode()); ) {
    const parent = node.parentElement;
    if (!node.data.trim() || !parent.checkVisibility() || parent.closest("pre")) continue;
    const fault = (what) => faults.push(`${what}: ${node.data.trim().slice(0, 60)}`);
    range.selectNodeContents(node);
    const box = range.getBoundingClientRect();
    if (box.left < 0 || box.right > pageWidth) fault("off the page");
    const cell = parent.closest("figure, td, th, .scale, :is(.row, .entry, .effect, .tiles) > *");
    const room = cell?.getBoundingClientRect();
    if (room && (box.left < room.left - 3 || box.right > room.right + 3)) fault("out of its cell");
    if (parent.tagName === "text") {
      const next = parent.nextElementSibling;
      const other = next?.tagName === "text" && next.getBoundingClientRect();
      if (other && other.left < box.right && other.top < box.bottom) fault("under the next label");
    } else if (range.getClientRects().length > 1) {
      // A very long name inside a sentence has to break somewhere.
      for (const word of node.data.matchAll(/(?<!\S)[\p{L}\p{N}.,%+−]{2,20}(?!\S)/gu)) {
        range.setStart(node, word.index);
        range.setEnd(node, word.index + word[0].length);
        if (range.getClientRects().length > 1) fault(`broken in "${word[0]}"`);
      }
    }
  }
  return faults;
}
