const MAX_MENU_LENGTH = 500; // documents in the menu at once
const QUEUE_PAGE_SIZE = 40;
const EMPTY_VIEW = { text: "", data: null, evidence: {}, warnings: {}, marks: {}, problems: [] };

const getFileName = (name) => name.split(/[\\/]/).at(-1) || name;

/**
 * The read-only page: documents, records, queue, search and keys. A subclass provides `loadView(summary)` and
 * `loadSearchTexts()`. A summary describes one document, and a view is what the page displays of it.
 */
class Viewer {
  constructor(onAdd = null) {
    Object.assign(this, { summaries: [], listedSummaries: [], queue: [], queueStart: 0, filter: "all", terms: [] });
    Object.assign(this, { current: null, selected: null, pendingCount: 0, bufferedKeys: [], loadCount: 0 });
    this.textPane = new TextPane(getById("text"), (items) => this.selectOverlapping(items));
    this.recordsPane = new RecordsPane(getById("records"), (item) => this.selectItem(item), onAdd);
    this.commands = this.listCommands();
    this.renderHelp();
    document.addEventListener("keydown", (event) => this.handleKeyEvent(event));
    for (const button of getById("filters").children) button.onclick = () => this.runTask(() => this.setFilter(button.dataset.filter));
    getById("search").oninput = () => this.runTask(() => this.filterDocuments());
    getById("document").onchange = (event) => this.runTask(() => this.openDocument(this.menuSummaries[event.target.selectedIndex]));
    getById("previous-document").onclick = () => this.runTask(() => this.moveToDocument(-1));
    getById("next-document").onclick = () => this.runTask(() => this.moveToDocument(1));
    getById("toggle-queue").onclick = () => this.toggleQueue();
    getById("open-help").onclick = () => getById("help").showModal();
  }

  /** `keys` maps each key to its function. A command with a `hint` is in the footer too. */
  listCommands() {
    const moveBy = (step) => () => this.moveToRecord(step), nextItem = () => this.moveInQueue(1);
    return [
      { label: "J K", text: "Next or previous item in the queue", hint: "queue", keys: { j: nextItem, k: () => this.moveInQueue(-1) } },
      { label: "← →", text: "Previous or next value", hint: "value", keys: { ArrowLeft: () => this.moveToValue(-1), ArrowRight: () => this.moveToValue(1) } },
      { label: "↑ ↓", text: "Previous or next record", hint: "record", scrollsText: true, keys: { ArrowUp: moveBy(-1), ArrowDown: moveBy(1) } },
      { label: "PgUp PgDn", text: "Move by 20 records", scrollsText: true, keys: { PageUp: moveBy(-20), PageDown: moveBy(20) } },
      { label: "Home End", text: "First or last record", scrollsText: true, keys: { Home: moveBy(-Infinity), End: moveBy(Infinity) } },
      { label: "W", text: "Next warning", keys: { w: () => this.moveInQueue(1, (entry) => ["warning", "conflict", "omission"].includes(entry.item.kind)) } },
      { label: "U", text: "Next unsupported value", keys: { u: () => this.moveToUnsupported() } },
      { label: "[ ]", text: "Previous or next document", keys: { "[": () => this.moveToDocument(-1), "]": () => this.moveToDocument(1) } },
      { label: "/", text: "Search all documents; Esc leaves the box", hint: "search", keys: { "/": () => getById("search").select() } },
      { label: "Q", text: "Show or hide the queue", keys: { q: () => this.toggleQueue() } },
      { label: "?", text: "This help", hint: "all keys", keys: { "?": () => getById("help").showModal() } },
    ];
  }

  renderHelp() {
    for (const { label, text, hint } of this.commands) {
      const buildKeys = () => label.split(" ").map((key) => createElement("kbd", "", key));
      getById("help").querySelector("dl").append(createElement("div", "", createElement("dt", "", ...buildKeys()), createElement("dd", "", text)));
      if (hint) getById("keys").append(createElement("span", "", ...buildKeys(), hint));
    }
  }

  /** Runs `task`. Keys that are pressed before it ends are buffered, so that they apply to its result. */
  async runTask(task) {
    this.pendingCount++;
    try {
      await task();
    } catch (error) {
      this.reportError(error);
    }
    this.pendingCount--;
    while (!this.pendingCount && this.bufferedKeys.length) this.replayKey(this.bufferedKeys.shift());
  }

  reportError(error) {
    this.bufferedKeys = [];
    this.showToast(error.message, "error");
  }

  showToast(message, className = "") {
    Object.assign(getById("toast"), { textContent: message, className, hidden: false, onclick: () => (getById("toast").hidden = true) });
    clearTimeout(this.toastTimer);
    this.toastTimer = setTimeout(getById("toast").onclick, className ? 12000 : 4000);
  }

  handleKeyEvent(event) {
    // Many keyboards need Alt Gr, which reports as Ctrl with Alt, for the brackets.
    if (event.metaKey || event.ctrlKey !== event.altKey || event.isComposing || document.querySelector("dialog[open]")) return;
    const isTyping = event.target.matches("input, textarea") && !this.isSaving; // a form closes once it is saved
    if (this.pendingCount && !isTyping && /^(.|Arrow.*|Enter|Backspace)$/u.test(event.key)) this.bufferedKeys.push(event);
    else if (!this.handleKey(event, event.target)) return;
    event.preventDefault();
  }

  replayKey(event) {
    const target = document.activeElement;
    if (this.handleKey(event, target) || !target.matches("input, textarea")) return;
    if (event.key === "Enter") target.form?.requestSubmit();
    else if (event.key === "Backspace") document.execCommand("delete");
    else if (!event.key.startsWith("Arrow")) document.execCommand("insertText", false, event.key);
  }

  /** Runs the command for `key`, and returns whether there is one. */
  handleKey({ key }, target) {
    if (target === getById("search")) {
      if (!["Escape", "ArrowDown", "Enter"].includes(key)) return false;
      target.blur();
      if (key !== "Escape") this.selectItem(this.listVisibleValues()[0]);
      return true;
    }
    if (target.matches("input, textarea") || (target.matches("select") && key.length > 1)) return false;
    const name = key.length === 1 ? key.toLowerCase() : key;
    const command = this.commands.find(({ keys }) => Object.hasOwn(keys, name));
    if (!command || (command.scrollsText && target.matches("#text, #page"))) return false;
    this.runTask(command.keys[name]);
    return true;
  }

  /** Opens the value that the URL names, or else the start of the queue or the first document. */
  async startViewer(summaries, { startsInQueue }) {
    this.setSummaries(summaries);
    if (innerWidth > 1000 && (startsInQueue || (summaries.length > 1 && this.queue.length))) this.toggleQueue();
    const parameters = new URLSearchParams(location.hash.slice(1));
    const summary = summaries.find(({ id }) => id === parameters.get("document"));
    if (summary) await this.openItem(summary, parameters.get("item"));
    else if (startsInQueue && this.queue.length) await this.moveInQueue(1);
    else await this.openDocument(summaries[0]);
  }

  setSummaries(summaries) {
    this.summaries = summaries;
    summaries.forEach((summary, index) => (summary.index = index));
    this.queue = summaries.flatMap((summary) => summary.items.map((item) => ({ summary, item, key: getItemKey(item) })));
    const listedIds = new Set(this.listedSummaries.map(({ id }) => id)), isFiltered = this.terms.length || this.filter !== "all";
    this.listedSummaries = summaries.filter(({ id }) => !isFiltered || listedIds.has(id));
    this.current &&= summaries.find(({ id }) => id === this.current.id) ?? null;
    const sumCounts = (key) => summaries.reduce((sum, summary) => sum + summary[key], 0);
    getById("totals").textContent = this.listTotals(sumCounts).filter(Boolean).join(" · ");
    for (const badge of getById("filters").querySelectorAll("b")) {
      const count = sumCounts(badge.parentNode.dataset.filter);
      Object.assign(badge, { textContent: formatNumber(count), className: count ? "nonzero" : "" });
    }
    Object.assign(getById("toggle-queue").querySelector("b"), { textContent: formatNumber(this.queue.length), className: this.queue.length ? "nonzero" : "" });
    getById("source").hidden = summaries.length > 1;
    getById("documents").hidden = summaries.length <= 1;
    this.renderQueue();
    this.renderMenu();
  }

  listTotals(sumCounts) {
    return [
      this.summaries.length !== 1 && formatCount(this.summaries.length, "document"),
      formatCount(sumCounts("records"), "record"),
      `${formatNumber(sumCounts("found"))} of ${formatCount(sumCounts("found") + sumCounts("unsupported"), "value")} found`,
    ];
  }

  // Documents

  async openDocument(summary) {
    const loadNumber = ++this.loadCount, view = summary ? await this.loadView(summary) : EMPTY_VIEW;
    if (loadNumber !== this.loadCount) return;
    this.current = this.summaries.find(({ id }) => id === summary?.id) ?? null;
    getById("text").scrollTop = 0;
    this.showView(view);
    this.saveLocation();
  }

  showView(view) {
    this.doc = new DocumentModel(view, this.current?.items ?? [], this.schema);
    this.selected = null;
    Object.assign(getById("source"), { textContent: getFileName(this.current?.name ?? ""), title: this.current?.name ?? "" });
    this.textPane.showDocument(this.doc, view.sourceError ?? "This result holds no text.");
    this.showRecords();
    this.renderMenu();
    this.renderQueue();
    this.renderInspector();
  }

  async openItem(summary, key) {
    if (summary.id !== this.current?.id) await this.openDocument(summary);
    if (summary.id === this.current?.id) this.selectItem(this.doc.itemsByKey.get(key));
  }

  async moveToDocument(step) {
    const summaries = step > 0 ? this.listedSummaries : this.listedSummaries.toReversed();
    const next = summaries.find(({ index }) => (index - this.current.index) * step > 0);
    if (!next) return;
    const hadFocus = getById("records").contains(document.activeElement);
    await this.openDocument(next);
    if (next.id === this.current.id) this.selectItem(this.listVisibleValues()[0], { focus: hadFocus });
  }

  renderMenu() {
    const { current } = this, isListed = !current || this.listedSummaries.includes(current);
    const summaries = isListed ? this.listedSummaries : [...this.listedSummaries, current].sort((a, b) => a.index - b.index);
    // The options move by whole steps and are reused, since replacing hundreds of them is slow.
    const index = summaries.indexOf(current), step = MAX_MENU_LENGTH / 5, menu = getById("document");
    const firstIndex = clampNumber(index - (index % step) - 2 * step, 0, summaries.length - MAX_MENU_LENGTH);
    this.menuSummaries = summaries.slice(firstIndex, firstIndex + MAX_MENU_LENGTH);
    menu.length = this.menuSummaries.length;
    this.menuSummaries.forEach((summary, offset) => {
      // The file name comes first, since a narrow menu cuts off the end.
      const fileName = getFileName(summary.name);
      const parts = [
        (summary.isChecked ? "✓ " : "") + fileName,
        `${formatNumber(firstIndex + offset + 1)}/${formatNumber(summaries.length)}`,
        summary.items.length && `${formatNumber(summary.items.length)} to review`,
        summary.name.slice(0, -fileName.length),
      ];
      const label = parts.filter(Boolean).join(" · ");
      if (menu[offset].textContent !== label) menu[offset].textContent = label;
    });
    Object.assign(menu, { selectedIndex: index - firstIndex, title: current?.name ?? "" });
    getById("previous-document").disabled = index <= 0;
    getById("next-document").disabled = index >= summaries.length - 1;
  }

  // Search and filters

  matchesTerms(text) {
    return this.terms.every((term) => text.includes(term));
  }

  setFilter(filter) {
    this.filter = filter;
    for (const button of getById("filters").children) button.ariaPressed = button.dataset.filter === filter;
    return this.filterDocuments();
  }

  async filterDocuments() {
    const query = getById("search").value, terms = normalizeText(query).split(/\s+/).filter(Boolean);
    const searchTexts = terms.length ? await this.loadSearchTexts() : null;
    if (query !== getById("search").value) return;
    this.terms = terms;
    const matchesSearch = (summary) => [normalizeText(summary.name), ...(searchTexts?.get(summary.id) ?? [])].some((text) => this.matchesTerms(text));
    this.listedSummaries = this.summaries.filter((summary) => (this.filter === "all" || summary[this.filter]) && matchesSearch(summary));
    if (this.listedSummaries.length && !this.listedSummaries.includes(this.current)) return this.openDocument(this.listedSummaries[0]);
    this.showRecords();
    this.renderMenu();
  }

  /** Shows the rows that pass the search and the filter, and `pinnedRow`. Neither hides a problem. */
  showRecords(pinnedRow = null) {
    const { doc, filter, current } = this, isSearch = this.terms.length > 0 && !this.matchesTerms(normalizeText(current?.name ?? ""));
    const passesFilter = { unsupported: hasUnsupportedValue, warnings: hasWarning }[filter];
    const matchesRow = (row) => (!passesFilter || listNestedRows(row).some(passesFilter)) && (!isSearch || this.matchesTerms(doc.getSearchText(row)));
    const rows = doc.rows.filter((row) => row === pinnedRow || matchesRow(row));
    const notes = doc.notes.filter((note) => (note.isValueConflict ? filter === "problems" : !note.row?.notes.includes(note)));
    let emptyMessage = notes.length ? "No records came out of this document." : "No records were found in this document.";
    if (!current) emptyMessage = "There are no documents.";
    else if (isSearch) emptyMessage = "Nothing matches the search.";
    else if (doc.rows.length) emptyMessage = filter === "warnings" ? "No record has a warning." : "No value is unsupported.";
    this.recordsPane.showDocument(doc, rows, notes, emptyMessage);
  }

  // Selection

  /** Where values overlap, each click selects the next. */
  selectOverlapping(items) {
    this.selectItem(items[(items.indexOf(this.selected) + 1) % items.length], { scroll: false, focus: false });
  }

  selectItem(item, { scroll = true, focus = true } = {}) {
    if (!item) return;
    const outerRow = item.row && getOuterRow(item.row);
    if (outerRow && !this.recordsPane.rows.includes(outerRow)) this.showRecords(outerRow);
    this.selected = item;
    this.renderInspector();
    this.renderQueue({ followsSelection: true });
    this.textPane.selectItem(item, scroll);
    this.recordsPane.selectItem(item, focus);
    this.saveLocation();
  }

  saveLocation() {
    const parameters = new URLSearchParams({ document: this.current?.id ?? "" });
    if (this.selected) parameters.set("item", this.selected.key);
    try {
      history.replaceState(null, "", `#${parameters}`);
    } catch {
      // A notebook's sandboxed frame has no URL of its own.
    }
  }

  renderInspector() {
    getById("status").replaceChildren(...this.describeItem(this.selected));
  }

  describeItem(item) {
    if (!item) return [this.doc.values.length ? "Choose a value, on either side, to see it on the other." : ""];
    if (item.isNote) return [createElement("b", "", getKindLabel(item.kind)), " ", isolateText(item.message)];
    const name = createElement("b", "", item.column), page = item.page == null ? "" : ` on page ${item.page}`;
    if (item.warning) return [name, ": ", isolateText(formatMessage(item.warning, this.doc))];
    if (item.text === null) return [name, " has no value."];
    if (item.isCorrected) return [name, " was corrected."];
    if (item.state === "unchecked") return [name, " has no quote in the text."];
    if (item.state === "exact") return [name, ` is in the text${page}.`];
    return [name, " is written “", isolateText(item.quote), `”${page}.`];
  }

  listVisibleRows() {
    return this.recordsPane.rows.flatMap(listNestedRows).filter((row) => row.values.length);
  }

  listVisibleValues() {
    return this.listVisibleRows().flatMap((row) => row.values);
  }

  /** Returns the value that keyboard navigation starts from. */
  getActiveValue() {
    const item = this.selected;
    return item?.isNote ? (item.target ?? item.row?.values[0]) : item;
  }

  moveToValue(step) {
    const isTextFocused = document.activeElement === getById("text");
    const values = isTextFocused ? this.doc.values.filter((value) => value.start != null).sort((a, b) => a.start - b.start) : this.listVisibleValues();
    const index = values.indexOf(this.getActiveValue());
    this.selectItem(values[index < 0 ? 0 : index + step], { focus: !isTextFocused });
  }

  moveToRecord(step) {
    const rows = this.listVisibleRows(), activeValue = this.getActiveValue(), index = rows.indexOf(activeValue?.row);
    const row = rows[clampNumber(index + step, 0, rows.length - 1)];
    this.selectItem(row?.values.find((value) => value.column === activeValue?.column) ?? row?.values[0]);
  }

  async moveToUnsupported() {
    const isUnsupported = (value) => value.state === "unsupported", { values } = this.doc;
    const nextValue = values.slice(values.indexOf(this.getActiveValue()) + 1).find(isUnsupported);
    if (nextValue) return this.selectItem(nextValue);
    const candidates = this.summaries.filter((summary) => summary.unsupported);
    const next = candidates.find(({ index }) => index > this.current.index) ?? candidates[0];
    if (!next) return this.showToast("No value is unsupported.");
    if (next !== this.current) await this.openDocument(next);
    this.selectItem(this.doc.values.find(isUnsupported));
  }

  // Queue

  toggleQueue() {
    getById("queue").hidden = !getById("queue").hidden;
    getById("toggle-queue").ariaExpanded = !getById("queue").hidden;
    this.renderQueue({ followsSelection: true });
  }

  findQueueIndex() {
    if (!this.selected) return -1;
    return this.queue.findIndex(({ summary, key }) => summary === this.current && this.doc.itemsByKey.get(key) === this.selected);
  }

  /** Returns the index of the selected queue entry, or else a fraction just before this document's entries. */
  getQueuePosition() {
    const index = this.findQueueIndex();
    return index >= 0 ? index : this.queue.filter(({ summary }) => summary.index < this.current?.index).length - 0.5;
  }

  moveInQueue(step, matches = () => true, position = this.getQueuePosition()) {
    const indexes = [...this.queue.keys()].filter((index) => matches(this.queue[index]));
    if (step < 0) indexes.reverse();
    const entry = this.queue[indexes.find((index) => (index - position) * step > 0) ?? indexes[0]];
    return entry ? this.openItem(entry.summary, entry.key) : this.showToast("There is nothing to review.");
  }

  renderQueue({ followsSelection = false } = {}) {
    const root = getById("queue"), selectedIndex = this.findQueueIndex(), nodes = this.buildQueueNotices();
    if (root.hidden) return;
    if (followsSelection && selectedIndex >= 0) this.queueStart = selectedIndex;
    this.queueStart = clampNumber(this.queueStart, 0, this.queue.length - 1);
    const start = (this.queueStart -= this.queueStart % QUEUE_PAGE_SIZE), entries = this.queue.slice(start, start + QUEUE_PAGE_SIZE);
    const buildPageButton = (step, label) => createButton("more", () => {
      this.queueStart += step * QUEUE_PAGE_SIZE;
      this.renderQueue();
      root.scrollTop = 0;
    }, label);
    if (start) nodes.push(buildPageButton(-1, `${formatNumber(start)} earlier`));
    entries.forEach((entry, offset) => {
      const { name } = entry.summary;
      if (entry.summary !== entries[offset - 1]?.summary) nodes.push(Object.assign(createElement("h3", "", isolateText(getFileName(name))), { title: name }));
      nodes.push(this.buildQueueEntry(entry, start + offset === selectedIndex));
    });
    const remainingCount = this.queue.length - start - entries.length;
    if (remainingCount) nodes.push(buildPageButton(1, `${formatNumber(remainingCount)} more`));
    if (!entries.length) nodes.push(createElement("p", "empty done", createElement("b", "", "The queue is empty"), "No warning or problem is left to review."));
    root.replaceChildren(...nodes);
    if (followsSelection && selectedIndex >= 0) scrollToNode(root, root.querySelector(".selected"));
  }

  buildQueueNotices() {
    return [];
  }

  buildQueueEntry({ summary, item, key }, isSelected) {
    const steps = item.kind === "warning" ? splitPointer(item.pointer) : [], lastStep = steps.at(-1);
    const isField = steps.length > 0 && !/^\d+$/.test(lastStep);
    let title = isField ? lastStep : getKindLabel(item.kind);
    if (steps.length && !isField) title = item.text ? (steps.at(-2) ?? "value") : "Record";
    const heading = createElement("span", "heading", createElement("b", "", title), isolateText(item.text ?? ""));
    const reason = createElement("span", "message", isolateText(formatMessage(item.message, summary === this.current ? this.doc : null)));
    return createButton(`entry ${item.kind}${isSelected ? " selected" : ""}`, () => {
      if (innerWidth <= 1000) this.toggleQueue(); // it covers the document
      this.runTask(() => this.openItem(summary, key));
    }, heading, reason);
  }
}
