const DELIMITER_ROW = /^\|(\s*:?-+:?\s*\|)+\s*$/;

/** The document's text, split wherever a value or a problem starts or ends, so that they may overlap. */
class TextPane {
  static BLOCK_LENGTH = 6000; // characters; the browser lays out only the blocks in view

  constructor(root, onSelect) {
    this.root = root;
    this.itemsByNode = new WeakMap();
    root.addEventListener("click", (event) => {
      const items = this.itemsByNode.get(event.target);
      if (items && getSelection().isCollapsed) onSelect(items);
    });
  }

  showDocument(doc, emptyMessage) {
    Object.assign(this, { doc, text: doc.text, textNodes: [], nodeOffsets: [], openItems: [], boundaryIndex: 0 });
    this.itemsByStart = new Map();
    for (const item of [...doc.values, ...doc.notes]) {
      item.textNodes = [];
      if (item.start == null) continue;
      for (const offset of [item.start, item.end]) if (!this.itemsByStart.has(offset)) this.itemsByStart.set(offset, []);
      this.itemsByStart.get(item.start).push(item);
    }
    this.boundaries = [...this.itemsByStart.keys()].sort((a, b) => a - b);

    const nodes = document.createDocumentFragment();
    [-1, ...doc.pageBreaks].forEach((pageBreak, index) => {
      const start = pageBreak + 1, end = doc.pageBreaks[index] ?? doc.text.length;
      const label = createElement("div", "page-label");
      label.dataset.page = doc.pageNumbers[index]; // drawn by CSS, so that it is no part of a selection
      if (doc.hasPages) nodes.append(label);
      for (const lines of this.groupLines(start, end)) nodes.append(this.buildBlock(lines));
      for (const note of doc.notes) if (note.start >= start && note.start <= end && !note.textNodes.length) note.textNodes.push(label);
    });
    this.root.classList.toggle("long", doc.text.length > 5 * TextPane.BLOCK_LENGTH);
    this.root.replaceChildren(doc.text ? nodes : createElement("p", "empty", emptyMessage));
  }

  /** Returns the lines between two offsets in blocks, each of only prose or only the rows of a table. */
  groupLines(start, end) {
    const blocks = [], pattern = new RegExp(`[^\\n]{1,${4 * TextPane.BLOCK_LENGTH}}(?:\\n|\\S{0,99})|\\n`, "gu");
    for (const match of this.text.slice(start, end).matchAll(pattern)) {
      const line = { start: start + match.index, end: start + match.index + match[0].length, text: match[0] };
      line.isRow = /^\|.*\|\s*$/.test(line.text);
      const block = blocks.at(-1);
      if (block?.[0].isRow === line.isRow && line.start - block[0].start < TextPane.BLOCK_LENGTH) block.push(line);
      else blocks.push([line]);
    }
    return blocks.filter((lines) => lines.some((line) => line.text.trim()));
  }

  buildBlock(lines) {
    const { start, isRow } = lines[0], { end } = lines.at(-1);
    const block = createElement("div", isRow ? "block" : "block prose");
    if (isRow) block.append(this.buildTable(lines));
    else this.appendRange(block, start, end);
    block.style.containIntrinsicHeight = `auto ${Math.round((lines.length + (end - start) / 160) * 26)}px`;
    return block;
  }

  buildTable(lines) {
    const table = createElement("table"), delimiterIndex = lines.findIndex((line) => DELIMITER_ROW.test(line.text));
    lines.forEach((line, index) => {
      if (DELIMITER_ROW.test(line.text)) return;
      const row = table.insertRow();
      for (const match of line.text.trimEnd().matchAll(/(\|\s*)((?:\\\||[^|])*)(?=\|)/g)) {
        const cell = createElement(index < delimiterIndex && delimiterIndex <= 3 ? "th" : "td");
        const start = line.start + match.index + match[1].length;
        this.appendRange(cell, start, start + match[2].trimEnd().length);
        row.append(cell);
      }
    });
    return table;
  }

  /** Appends the nodes for a range of the text. Ranges must be passed in ascending order. */
  appendRange(parent, start, end) {
    while (start < end) {
      for (; this.boundaries[this.boundaryIndex] <= start; this.boundaryIndex++) {
        this.openItems.push(...this.itemsByStart.get(this.boundaries[this.boundaryIndex]));
      }
      this.openItems = this.openItems.filter((item) => item.end > start);
      const segmentEnd = Math.min(this.boundaries[this.boundaryIndex] ?? end, end);
      const node = document.createTextNode(this.text.slice(start, segmentEnd));
      this.textNodes.push(node);
      this.nodeOffsets.push(start);
      parent.append(this.openItems.length ? this.buildHighlight(node, [...this.openItems]) : node);
      start = segmentEnd;
    }
  }

  /** Returns the element for a run of text that all of `items` cover. */
  buildHighlight(textNode, items) {
    // The shortest value comes first, since a longer one can be clicked elsewhere.
    const values = items.filter((item) => !item.isNote).sort((a, b) => a.end - a.start - (b.end - b.start));
    const node = createElement(values.length ? "mark" : "span", values.length ? "" : "problem", textNode);
    if (values.length) {
      node.classList.toggle("overlapping", values.length > 1);
      node.style.setProperty("--hue", values[0].hue);
      node.title = [...new Set(values.map((value) => value.column))].join(", ");
    }
    this.itemsByNode.set(node, values.length ? values : items);
    for (const item of items) item.textNodes.push(node);
    return node;
  }

  selectItem(item, scroll) {
    clearSelection(this.root);
    const rowValues = item.row?.values ?? [];
    for (const value of rowValues) for (const node of value.textNodes) node.classList.add("in-record");
    for (const node of item.textNodes) if (!item.isNote || node.tagName !== "MARK") node.classList.add("selected");
    // An unsupported value has no span, so scroll to another value of its record.
    const target = [item, item.target, ...rowValues].find((other) => other?.textNodes.length)?.textNodes[0];
    if (scroll && target?.isConnected) scrollToNode(this.root, target, 4);
  }

  /** Returns the offsets of the browser's selection without its outer whitespace, if that is in the text. */
  getSelectedSpan() {
    const selection = getSelection(), range = selection.rangeCount && selection.getRangeAt(0);
    if (!range || range.collapsed || !this.root.contains(range.commonAncestorContainer)) return null;
    const first = this.textNodes.findIndex((node) => range.intersectsNode(node));
    if (first < 0) return null;
    const last = this.textNodes.findLastIndex((node) => range.intersectsNode(node));
    const start = this.nodeOffsets[first] + (range.startContainer === this.textNodes[first] ? range.startOffset : 0);
    const end = this.nodeOffsets[last] + (range.endContainer === this.textNodes[last] ? range.endOffset : this.textNodes[last].length);
    const match = /[^\s|](?:[^]*[^\s|])?/.exec(this.text.slice(start, end));
    return match && [start + match.index, start + match.index + match[0].length];
  }

  selectSpan([start, end]) {
    const toPoint = (offset, limit) => {
      const index = Math.max(countBelow(this.nodeOffsets, limit) - 1, 0), node = this.textNodes[index];
      return [node, clampNumber(offset - this.nodeOffsets[index], 0, node.length)];
    };
    const [startPoint, endPoint] = [toPoint(start, start + 1), toPoint(end, end)];
    getSelection().setBaseAndExtent(...startPoint, ...endPoint);
    const target = { closest: (selector) => endPoint[0].parentNode.closest(selector) };
    target.getBoundingClientRect = () => getSelection().getRangeAt(0).getBoundingClientRect();
    scrollToNode(this.root, target);
  }
}
