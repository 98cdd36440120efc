const toPercent = (fraction) => `${fraction * 100}%`;

/** One page of a PDF or scan as an image, with a box on each value. */
class PagePane {
  static MIN_LINE_HEIGHT = 10; // pixels; a document with smaller type starts zoomed in

  constructor(root, onSelect) {
    Object.assign(this, { root, onSelect, zoom: 1, pageNumber: 1 });
    getById("previous-page").onclick = () => this.turnPage(-1);
    getById("next-page").onclick = () => this.turnPage(1);
    getById("zoom-out").onclick = () => this.changeZoom(-1);
    getById("zoom-in").onclick = () => this.changeZoom(1);
  }

  static getImageUrl({ name, revision }, pageNumber) {
    return `pages/${pageNumber}?${new URLSearchParams({ name, revision })}`;
  }

  /** Returns the page of `item`, or of its record if it has no position of its own. */
  static findPage(item, doc) {
    if (item.isNote && item.start != null) return item.boxes?.[0]?.[0] ?? doc.getPage(item.start);
    return [item, item.target, ...(item.row?.values ?? [])].find((other) => other?.page)?.page;
  }

  showDocument(doc, summary) {
    if (summary.id !== this.summary?.id) Object.assign(this, { pageNumber: 1, needsZoom: !this.isZoomManual });
    Object.assign(this, { doc, summary, selected: null });
    this.renderPage();
  }

  turnPage(step) {
    this.pageNumber += step;
    this.renderPage();
    this.root.scrollTop = 0;
  }

  changeZoom(step) {
    Object.assign(this, { isZoomManual: true, zoom: clampNumber(this.zoom * 1.25 ** step, 0.5, 6) });
    this.scrollToSelection();
  }

  renderPage() {
    const { pageCount } = this.doc.view, pageNumber = (this.pageNumber = clampNumber(this.pageNumber, 1, pageCount));
    if (!pageCount) return;
    const url = PagePane.getImageUrl(this.summary, pageNumber);
    if (this.image?.getAttribute("src") !== url) this.loadImage(url);
    const items = [...this.doc.notes, ...this.doc.values];
    const boxes = items.flatMap((item) => (item.boxes ?? []).filter(([page]) => page === pageNumber).map((box) => this.buildBox(item, box)));
    this.sheet.replaceChildren(this.image, ...this.buildBand(), ...boxes);
    getById("page-number").textContent = `Page ${pageNumber} of ${pageCount}`;
    getById("previous-page").disabled = pageNumber <= 1;
    getById("next-page").disabled = pageNumber >= pageCount;
  }

  loadImage(url) {
    const image = (this.image = Object.assign(new Image(), { src: url, alt: `Page ${this.pageNumber}` }));
    const sheet = (this.sheet = createElement("div", "sheet loading"));
    image.onload = () => {
      sheet.classList.remove("loading");
      if (image === this.image) this.scrollToSelection();
    };
    image.onerror = () => {
      if (image !== this.image) return;
      this.image = null;
      this.root.replaceChildren(createElement("p", "empty", "This page can't be displayed. Press P for the text."));
    };
    this.root.replaceChildren(sheet);
  }

  /** Returns a band across the selected record if that is a row, with a scroll target in the value's column. */
  buildBand() {
    const { row, column } = this.selected ?? {}, isOnPage = ([page]) => page === this.pageNumber;
    const boxes = row && !row.table.isRoot ? row.values.flatMap((value) => value.boxes).filter(isOnPage) : [];
    const top = Math.min(...boxes.map((box) => box[2])), height = Math.max(...boxes.map((box) => box[4])) - top;
    if (!boxes.length || height > 4 * (boxes[0][4] - boxes[0][2])) return [];
    const columnBoxes = row.table.rows.flatMap((other) => other.cells.get(column)?.[0].boxes ?? []);
    const [, left, , right] = columnBoxes.find(isOnPage) ?? boxes[0], target = createElement("span"), band = createElement("div", "band", target);
    Object.assign(band.style, { top: toPercent(top), height: toPercent(height) });
    Object.assign(target.style, { left: toPercent(left), width: toPercent(right - left) });
    return [band];
  }

  buildBox(item, [, left, top, right, bottom]) {
    const node = createElement("div", item.isNote ? "box problem" : "box");
    Object.assign(node.style, { left: toPercent(left), top: toPercent(top), width: toPercent(right - left), height: toPercent(bottom - top) });
    node.style.setProperty("--hue", item.hue ?? 40);
    node.classList.toggle("warned", Boolean(item.warning));
    node.classList.toggle("selected", item === this.selected || item === this.selected?.target);
    node.classList.toggle("in-record", !item.isNote && item.row === this.selected?.row);
    node.title = item.isNote ? item.message : `${item.column}: ${item.text}`;
    const isOverlapping = (value) => value.start < item.end && item.start < value.end;
    node.onclick = () => this.onSelect(item.isNote || item.start == null ? [item] : this.doc.values.filter(isOverlapping));
    return node;
  }

  selectItem(item, scroll) {
    this.selected = item;
    if (scroll) this.pageNumber = PagePane.findPage(item, this.doc) ?? this.pageNumber;
    this.renderPage();
    if (scroll) this.scrollToSelection();
  }

  scrollToSelection() {
    if (!this.image?.naturalWidth || this.root.hidden) return;
    if (this.needsZoom) {
      const heights = this.doc.values.flatMap((value) => value.boxes.map(([, , top, , bottom]) => bottom - top)).sort((a, b) => a - b);
      const pageHeight = (this.root.clientWidth * this.image.naturalHeight) / this.image.naturalWidth;
      this.zoom = heights.length ? clampNumber(PagePane.MIN_LINE_HEIGHT / (heights[heights.length >> 1] * pageHeight), 1, 3) : 1;
      if (this.zoom < 1.2) this.zoom = 1;
      this.needsZoom = false;
    }
    this.sheet.style.width = `${this.zoom * 100}%`;
    const box = this.sheet.querySelector(".selected") ?? this.sheet.querySelector(".band span, .in-record");
    if (box) scrollToNode(this.root, box);
  }
}
