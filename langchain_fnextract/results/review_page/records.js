const hasUnsupportedValue = (row) => row.values.some((value) => value.state === "unsupported");
const hasWarning = (row) => row.notes.length > 0 || row.values.some((value) => value.warning);

/** Returns the name and text of each scalar in `data`, such as a rejected record. */
function listFieldTexts(data, name = "") {
  if (data === null) return [];
  if (typeof data !== "object") return [[name, data]];
  return Object.entries(data).flatMap(([key, child]) => listFieldTexts(child, name ? `${name}.${key}` : key));
}

/** The notes and the records, a few hundred rows at a time. `onAdd` is null if the page is read-only. */
class RecordsPane {
  static PAGE_SIZE = 200;

  constructor(root, onSelect, onAdd) {
    Object.assign(this, { root, onAdd, itemsByNode: new WeakMap(), firstIndex: 0 });
    root.addEventListener("click", (event) => {
      const item = this.itemsByNode.get(event.target.closest("button, tr"));
      if (item) onSelect(item);
    });
    // The Tab key selects what it focuses, so that the next key applies to that.
    root.addEventListener("keyup", (event) => event.key === "Tab" && onSelect(this.itemsByNode.get(event.target)));
    getById("previous-rows").onclick = () => this.renderPage(this.firstIndex - RecordsPane.PAGE_SIZE);
    getById("next-rows").onclick = () => this.renderPage(this.firstIndex + RecordsPane.PAGE_SIZE);
  }

  showDocument(doc, rows, notes, emptyMessage) {
    Object.assign(this, { doc, rows, notes, emptyMessage });
    this.renderPage(0);
  }

  renderPage(firstIndex) {
    this.firstIndex = firstIndex;
    const rows = this.rows.slice(firstIndex, firstIndex + RecordsPane.PAGE_SIZE), nodes = [];
    if (this.notes.length) nodes.push(this.buildNoteList());
    if (!rows.length && this.emptyMessage) nodes.push(createElement("p", "empty", this.emptyMessage));
    for (const table of this.doc.tables) {
      const tableRows = rows.filter((row) => row.table === table);
      if (tableRows.length || (!table.rows.length && this.onAdd)) nodes.push(...this.buildTable(table, tableRows));
    }
    this.root.scrollTo(0, 0); // first, since it would force a layout of the new rows
    this.root.replaceChildren(...nodes);
    this.setTabStop(this.root.querySelector(".value"));

    getById("pager").hidden = this.rows.length <= RecordsPane.PAGE_SIZE;
    getById("rows-shown").textContent = `${formatNumber(firstIndex + 1)}–${formatNumber(firstIndex + rows.length)} of ${formatNumber(this.rows.length)}`;
    getById("previous-rows").disabled = firstIndex === 0;
    getById("next-rows").disabled = firstIndex + rows.length >= this.rows.length;
  }

  buildNoteList() {
    const list = Object.assign(createElement("ul"), { id: "problems" });
    for (const note of this.notes) {
      note.node = createElement("button", note.kind, createElement("b", "", getKindLabel(note.kind)), isolateText(note.message));
      // The message of a conflict already quotes its value.
      for (const [name, text] of note.kind === "conflict" ? [] : listFieldTexts(note.value ?? null).slice(0, 30)) {
        note.node.append(createElement("span", "field-text", createElement("small", "", name), isolateText(text)));
      }
      note.node.querySelector(".field-text")?.before(createElement("br"));
      this.itemsByNode.set(note.node, note);
      list.append(createElement("li", "", note.node));
    }
    return list;
  }

  buildTable(table, rows) {
    const element = createElement("table", table.isRoot ? "root-cells" : ""), nodes = rows.length ? [element] : [];
    table.hasPages = !table.rows[0]?.parent && new Set(this.doc.pageNumbers).size > 1 && !table.isRoot;
    if (!table.isRoot && rows.length) {
      const headers = [...table.columns].map((name) => this.buildHeaderCell(name, "col"));
      if (table.hasPages) headers.push(createElement("th", "count", "Page"));
      element.createTHead().append(createElement("tr", "", createElement("th", "count", "#"), ...headers));
    }
    const body = element.createTBody();
    for (const row of rows) body.append(this.buildRow(row), ...this.buildDetailRow(row));
    if (table.name) nodes.unshift(createElement("h3", "", table.name));
    if (this.onAdd && !table.isRoot) nodes.push(createButton("add-record", () => this.onAdd(table), table.name ? `+ Add to ${table.name}` : "+ Add a record"));
    return nodes;
  }

  buildHeaderCell(name, scope) {
    const cell = Object.assign(createElement("th", "field", name), { scope });
    cell.style.setProperty("--hue", this.doc.getHue(name));
    return cell;
  }

  buildRow(row) {
    const element = (row.node = createElement("tr", row.mark?.action));
    element.classList.toggle("has-unsupported", hasUnsupportedValue(row));
    element.classList.toggle("warned", hasWarning(row));
    const names = row.table.isRoot ? [...row.cells.keys()] : row.table.columns;
    element.append(row.table.isRoot ? this.buildHeaderCell(names[0], "row") : createElement("td", "count", formatNumber(row.number)));
    for (const name of names) element.append(this.buildCell(row.cells.get(name) ?? [], row.table.isRoot));
    if (row.table.hasPages) {
      const pages = [...new Set(row.values.map((value) => value.page).filter(Boolean))].sort((a, b) => a - b);
      element.append(createElement("td", "count", pages.join(", ")));
    }
    if (row.values.length) this.itemsByNode.set(element, row.values[0]);
    return element;
  }

  /** Returns a row of full width with the record's warnings and its own tables, if it has any. */
  buildDetailRow(row) {
    const nodes = row.table.isRoot ? [] : row.values.filter((value) => value.warning).map((value) => this.buildReason(value.warning, value.column));
    for (const note of row.notes) {
      note.node = createElement("button", "reason", isolateText(note.message));
      this.itemsByNode.set(note.node, note);
      nodes.push(note.node);
    }
    for (const table of row.tables) nodes.push(...this.buildTable(table, table.rows));
    if (!nodes.length) return [];
    const cell = Object.assign(createElement("td", "", ...nodes), { colSpan: row.table.columns.size + Number(row.table.hasPages) });
    const detailRow = createElement("tr", `details ${row.node.className}`, createElement("td"), cell);
    row.node.classList.add("has-details");
    return [detailRow];
  }

  buildReason(warning, name) {
    return createElement("p", "reason", name ? `${name}: ` : "", isolateText(formatMessage(warning, this.doc)));
  }

  buildCell(values, showsReasons) {
    const cell = createElement("td");
    for (const value of values) {
      const node = (value.node = createElement("button", `value ${value.state}`, value.text || "–"));
      if (!value.text) node.classList.add("absent");
      if (value.text?.length < 20) node.classList.add("short");
      if (value.warning) node.classList.add("warned");
      if (value.isCorrected) node.classList.add("corrected");
      node.classList.toggle("accepted", value.mark?.action === "accept");
      node.classList.toggle("deleted", value.mark?.action === "delete");
      Object.assign(node, { tabIndex: -1, dir: "auto" });
      node.style.setProperty("--hue", value.hue);
      this.itemsByNode.set(node, value);
      cell.append(node, " ");
      if (value.warning && showsReasons) cell.append(this.buildReason(value.warning));
    }
    return cell;
  }

  /** Makes `node` the only tab stop in the tables. The arrow keys move between values. */
  setTabStop(node) {
    if (this.tabStop) this.tabStop.tabIndex = -1;
    this.tabStop = node;
    if (node) node.tabIndex = 0;
  }

  selectItem(item, focus) {
    if (item.row) {
      const index = this.rows.indexOf(getOuterRow(item.row)), firstIndex = index - (index % RecordsPane.PAGE_SIZE);
      if (firstIndex !== this.firstIndex) this.renderPage(firstIndex);
    }
    if (!item.isNote) this.setTabStop(item.node);
    clearSelection(this.root);
    for (const node of [item.node, item.row?.node, item.target?.node]) node?.classList.add("selected");
    if (focus) item.node?.focus({ preventScroll: true });
    if (item.node?.closest("#problems")) scrollToNode(getById("problems"), item.node);
    const node = item.isNote ? (item.target?.node ?? item.row?.node ?? item.node) : item.node;
    if (node) scrollToNode(this.root, node);
  }
}

function getOuterRow(row) {
  return row.parent ? getOuterRow(row.parent) : row;
}
