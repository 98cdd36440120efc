const POLL_INTERVAL = 2000; // milliseconds between checks for another tab's decisions, a rerun or a changed source
const BUSY_DELAY = 250; // milliseconds before the previous document is dimmed
const OFFLINE_MESSAGE = "The review server can't be reached, so nothing more can be saved. Earlier decisions are safe. Run fnextract review again, and open its new URL.";

const getVersion = (summary) => summary && `${summary.revision} ${summary.decisions} ${summary.sourceError}`;

/** Returns the response. An error status is thrown, with its `status` and any messages by field. */
async function sendRequest(path, options) {
  const response = await fetch(path, options).catch(() => null);
  if (!response || response.status === 403) throw Object.assign(new Error(OFFLINE_MESSAGE), { isOffline: true });
  if (response.status < 400) return response;
  const body = await response.json().catch(() => ({ error: `The server failed with status ${response.status}. See its log.` }));
  throw Object.assign(new Error(body.error), { status: response.status, fields: body.fields });
}

const fetchJson = async (path, options) => (await sendRequest(path, options)).json();

/** The page of `fnextract review`, which adds page images and editing to the viewer. */
class ReviewApp extends Viewer {
  constructor() {
    super((table) => this.openAddForm(table));
    Object.assign(this, { notices: [], undoIds: [], saveCount: 0, prefersText: false, prefetched: null });
    this.pagePane = new PagePane(getById("page"), (items) => this.selectOverlapping(items));
    this.editor = new Editor(getById("editor"), {
      onValidate: (request) => this.postDecision({ ...request, is_dry_run: true }).then(() => ({}), (error) => error.fields ?? {}),
      onSubmit: (request) => this.isSaving || this.runTask(() => this.saveDecision(request)),
      onCancel: () => this.closeEditor(),
      onSelectText: () => this.startTextSelection(),
    });
    getById("undo").onclick = () => this.runTask(() => this.undoDecision());
    getById("search").onfocus = () => this.loadSearchTexts().catch(() => {}); // a search reports the error
    getById("open-export").onclick = () => this.openExport();
    for (const button of getById("modes").children) button.onclick = () => this.setTextMode(button.dataset.mode === "text");
    for (const button of getById("export").querySelectorAll("[data-format]")) button.onclick = () => this.downloadExport(button.dataset.format);
    getById("records").ondblclick = (event) => event.target.matches(".value") && this.runTask(() => this.runAction("e"));
    getById("text").onpointerup = () => setTimeout(() => this.editor.target && this.takeSelection());
    document.addEventListener("selectionchange", () => this.updateTextSelection());
    addEventListener("beforeunload", (event) => (this.isSaving || this.editor.isDirty) && event.preventDefault());
  }

  listCommands() {
    const bindAction = (key) => ({ [key]: () => this.runAction(key) });
    return [
      { label: "A", text: "Accept the value, or mark the problem as resolved", hint: "accept", keys: bindAction("a") },
      { label: "E", text: "Edit the value; Enter saves and Esc cancels", hint: "edit", keys: bindAction("e") },
      { label: "T", text: "Select in the text with the arrows and Shift", hint: "select text", keys: { t: () => this.startTextSelection() } },
      { label: "S", text: "Take the value from the selected text", keys: { s: () => this.takeSelection() } },
      { label: "N", text: "Add a record after this one", hint: "add", keys: bindAction("n") },
      { label: "D", text: "Delete the record, or discard a queued decision", hint: "delete", keys: bindAction("d") },
      { label: "O", text: "Remove the optional object that has the value", keys: bindAction("o") },
      { label: "R", text: "Revert to the model's value", keys: bindAction("r") },
      { label: "Z", text: "Undo", hint: "undo", keys: { z: () => this.undoDecision() } },
      { label: "C", text: "Mark the document as checked, or unmark it", keys: bindAction("c") },
      { label: "X", text: "Export", keys: { x: () => this.openExport() } },
      { label: "P", text: "Show the page or the text", keys: { p: () => this.setTextMode(!this.prefersText) } },
      { label: ", .", text: "Previous or next page", keys: { ",": () => this.pagePane.turnPage(-1), ".": () => this.pagePane.turnPage(1) } },
      { label: "+ −", text: "Zoom", keys: { "+": () => this.pagePane.changeZoom(1), "-": () => this.pagePane.changeZoom(-1) } },
      ...super.listCommands(),
    ];
  }

  handleKeyEvent(event) {
    const isUndo = (event.ctrlKey || event.metaKey) && event.key === "z" && !event.target.matches("input, textarea");
    if (event.altKey && !event.ctrlKey && event.code === "KeyT" && this.editor.target) this.startTextSelection();
    else if (isUndo && !this.pendingCount) this.runTask(() => this.undoDecision());
    else return super.handleKeyEvent(event);
    event.preventDefault();
  }

  handleKey(event, target) {
    const { key } = event, span = target === getById("text") && this.textPane.getSelectedSpan();
    if (span && key.startsWith("Arrow")) this.textPane.selectSpan(moveSpan(this.doc.text, span, key, event.shiftKey) ?? span);
    else if (span && key === "Enter") this.runTask(() => this.takeSelection());
    else if (span && key === "Escape") this.endTextSelection();
    else if (key === "Escape" && this.editor.target && target !== getById("search")) this.closeEditor();
    else if (key === "Enter" && target === this.selected?.node && !this.selected.isNote) this.runTask(() => this.runAction("e"));
    // While a form is open, a stray key must not decide something else and discard it.
    else if (this.editor.target && !["s", "t", "p", ",", ".", "+", "-", "?"].includes(key.toLowerCase())) return false;
    else return super.handleKey(event, target);
    return true;
  }

  // Loading

  async startApp() {
    getById("records").replaceChildren(createElement("p", "empty", "Loading…"));
    const state = await fetchJson("state?quick");
    await this.startViewer(this.applyState(state), { startsInQueue: true });
  }

  applyState({ title, schema, notices, documents }) {
    document.title = `${title} · Review`;
    document.querySelector("h1").textContent = this.title = title;
    this.schema = schema && new SchemaNode(schema);
    this.notices = schema ? notices : [...notices, "Editing needs the job's schema, and no journal has it. Start the review again with --schema or --journal."];
    return documents.map((summary) => ({ ...summary, id: summary.name }));
  }

  async pollState() {
    const { saveCount } = this;
    try {
      const response = await sendRequest("state", { headers: { "If-None-Match": this.stateTag ?? "" } });
      const state = response.status === 200 && (await response.json());
      this.showBanner("");
      if (state && saveCount === this.saveCount && !this.pendingCount && !this.editor.target && !this.textSelection) {
        this.stateTag = response.headers.get("ETag");
        await this.runTask(() => this.updateState(state));
      }
    } catch (error) {
      this.showBanner(error.message);
    }
    setTimeout(() => this.pollState(), POLL_INTERVAL);
  }

  async updateState(state) {
    const summaries = this.applyState(state), previous = this.current, versions = this.summaries.map(getVersion).join();
    if (summaries.map(getVersion).join() === versions && this.doc?.isEditable === Boolean(this.schema)) return this.renderQueue();
    this.searchTexts = null;
    this.setSummaries(summaries);
    if (!this.current) return this.openDocument(summaries[0]);
    if (this.current.revision !== previous.revision) this.showToast("This document's output or source has changed, so it was loaded again.");
    if (getVersion(this.current) !== getVersion(previous) || !this.doc.isEditable) this.refreshView(await this.loadView(this.current));
  }

  showBanner(message) {
    Object.assign(getById("banner"), { textContent: message, hidden: !message });
  }

  async loadView(summary) {
    const isPrefetched = this.prefetched?.id === summary.id && this.prefetched.version === getVersion(summary);
    const view = (isPrefetched && (await this.prefetched.view)) || (await this.fetchView(summary));
    if (isPrefetched) this.prefetched = null;
    if (getVersion(view.summary) !== getVersion(summary)) this.updateSummary(view.summary);
    return view;
  }

  fetchView({ name }) {
    return fetchJson(`document?${new URLSearchParams({ name })}`);
  }

  updateSummary(summary) {
    this.setSummaries(this.summaries.map((other) => (other.id === summary.name ? { ...summary, id: other.id } : other)));
  }

  /** Loads the next document in the queue, and the page of the next item, before they are needed. */
  prefetchNext() {
    const remaining = this.queue.slice(Math.floor(this.getQueuePosition()) + 1);
    const loadImage = (doc, summary, key) => {
      const item = doc.itemsByKey.get(key);
      if (doc.view.pageCount) new Image().src = PagePane.getImageUrl(summary, (item && PagePane.findPage(item, doc)) ?? 1);
    };
    if (remaining[0]?.summary === this.current) loadImage(this.doc, this.current, remaining[0].key);
    const next = remaining.find(({ summary }) => summary !== this.current), summary = next?.summary ?? this.summaries[this.current.index + 1];
    if (!summary || this.prefetched?.id === summary.id) return;
    const view = this.fetchView(summary).catch(() => null);
    view.then((loaded) => loaded?.pageCount && loadImage(new DocumentModel(loaded, summary.items), summary, next?.key));
    this.prefetched = { id: summary.id, version: getVersion(summary), view };
  }

  loadSearchTexts() {
    const toMap = (entries) => new Map(entries.map(([name, texts]) => [name, texts.map(normalizeText)]));
    getById("search").ariaBusy = true;
    this.searchTexts ??= fetchJson("search-texts").then(toMap, (error) => {
      this.searchTexts = null;
      throw error;
    });
    return this.searchTexts.finally(() => (getById("search").ariaBusy = false));
  }

  // Display

  async openDocument(summary) {
    if (this.editor.isDirty) return this.showToast("Save or cancel the edit first.", "error"), this.renderMenu();
    this.editor.closeForm();
    const showBusy = (isBusy) => document.querySelectorAll("main > section").forEach((node) => (node.ariaBusy = isBusy));
    const timer = setTimeout(showBusy, BUSY_DELAY, true);
    await super.openDocument(summary).finally(() => {
      clearTimeout(timer);
      showBusy(null);
    });
  }

  showView(view) {
    super.showView(view);
    if (this.current) this.pagePane.showDocument(this.doc, this.current);
    this.setTextMode(this.prefersText);
  }

  /** Shows a newer view of the same document, with the same selection and scroll positions. */
  refreshView(view, key = this.selected?.key) {
    const isSameOutput = view.summary.revision === this.doc.view.summary.revision, hadFocus = !document.activeElement.matches("input, select");
    const { firstIndex } = this.recordsPane, { scrollTop, scrollLeft } = getById("records"), textScrollTop = getById("text").scrollTop;
    this.showView(view);
    if (firstIndex && firstIndex < this.recordsPane.rows.length) this.recordsPane.renderPage(firstIndex);
    getById("records").scrollTo(scrollLeft, scrollTop);
    getById("text").scrollTop = textScrollTop;
    // After a rerun, the same pointer may be another record's.
    if (isSameOutput) super.selectItem(this.doc.itemsByKey.get(key), { focus: hadFocus });
    if (this.selected) this.pagePane.selectItem(this.selected, true);
  }

  setTextMode(prefersText, isTemporary = false) {
    if (!isTemporary) this.prefersText = prefersText;
    const hasPages = this.doc.view.pageCount > 0, showsPage = hasPages && !prefersText;
    getById("modes").hidden = !hasPages;
    getById("text").hidden = showsPage;
    getById("page").hidden = getById("page-tools").hidden = !showsPage;
    for (const button of getById("modes").children) button.ariaPressed = (button.dataset.mode === "page") === showsPage;
    if (showsPage) this.pagePane.scrollToSelection();
    else if (this.selected) this.textPane.selectItem(this.selected, true);
  }

  selectItem(item, options = {}) {
    if (!item) return;
    if (this.editor.isDirty) return this.showToast("Save or cancel the edit first.", "error");
    this.editor.closeForm();
    super.selectItem(item, options);
    this.pagePane.selectItem(item, options.scroll ?? true);
    this.prefetchNext();
  }

  listTotals(sumCounts) {
    return [formatCount(this.summaries.length, "document"), formatCount(sumCounts("records"), "record"), `${formatNumber(sumCounts("isChecked"))} checked`];
  }

  buildQueueNotices() {
    const nodes = this.notices.map((notice) => createElement("p", "notice", notice));
    const summaries = this.summaries.filter(({ sourceError }) => sourceError);
    for (const summary of summaries.slice(0, 5)) {
      nodes.push(createButton("notice", () => this.runTask(() => this.openDocument(summary)), isolateText(summary.sourceError)));
    }
    if (summaries.length > 5) nodes.push(createElement("p", "notice", `${formatCount(summaries.length - 5, "more source")}: missing or changed.`));
    return nodes;
  }

  describeItem(item) {
    const mark = item?.isNote ? null : item?.mark;
    if (!mark) return super.describeItem(item);
    const name = createElement("b", "", item.column);
    if (mark.action === "accept") return item.warning ? super.describeItem(item) : [name, " is accepted."];
    if (mark.action !== "edit") return [name, mark.action === "add" ? " was added in this review." : " is deleted."];
    if (mark.original === null) return [name, " was corrected. The model gave no value."];
    return [name, " was corrected. The model gave “", isolateText(mark.original), "”."];
  }

  renderInspector() {
    super.renderInspector();
    const buttons = this.listActions().map(({ key, label, className, run }) => {
      const button = createButton(className, () => this.runTask(run), label, createElement("kbd", "", key.toUpperCase()));
      button.onmousedown = (event) => event.preventDefault(); // keeps the selection in the text
      return button;
    });
    getById("actions").replaceChildren(...buttons);
  }

  // Decisions

  /** Returns what can be done with the selected item: the buttons, and what their keys run. */
  listActions() {
    const item = this.selected?.isValueConflict ? this.selected.target : this.selected;
    const actions = [], addAction = (key, label, run, className = "") => actions.push({ key, label, run, className });
    const bindDecision = (action, details) => () => this.saveDecision({ action, ...details });
    if (!this.current) return actions;
    if (item?.kind === "stale") {
      if (item.canApply) addAction("a", "Apply again", bindDecision("reapply", { id: item.id }), "primary");
      addAction("d", "Discard", bindDecision("discard", { id: item.id }));
      return actions;
    }
    const isDeleted = item?.mark?.action === "delete", isValue = item && !item.isNote && !isDeleted;
    if (isValue && this.textSelection) addAction("s", `Use “${this.textSelection.quote.slice(0, 24)}”`, () => this.takeSelection(), "primary");
    if (item?.problem !== undefined) addAction("a", "Mark as resolved", bindDecision("dismiss", { problem: item.problem }), "primary");
    else if (item && (item.isNote || !item.mark || item.warning)) addAction("a", "Accept", bindDecision("accept", { pointer: item.pointer }), this.textSelection ? "" : "primary");
    if (isValue && this.schema) addAction("e", "Edit", () => this.openEditForm(item));
    else if (item?.target && this.schema) addAction("e", "Edit", () => this.openEditForm(item.target));
    if (item?.mark && item.mark.action !== "add") addAction("r", isDeleted ? "Restore" : "Revert", bindDecision("revert", { pointer: item.pointer }));
    const list = item?.list ?? this.findTable(item);
    if (list && this.schema && !isDeleted) addAction("n", item?.list ? "Add item" : "Add record", () => this.openAddForm(list, item));
    const isListItem = item?.list && item.list.pointer !== item.pointer, pointer = isListItem ? item.pointer : item?.row?.pointer;
    if (pointer && !isDeleted && item.problem === undefined) addAction("d", isListItem ? "Delete item" : "Delete record", bindDecision("delete", { pointer }));
    const objects = isValue && this.schema ? [...this.doc.optionalObjects] : [];
    const [objectPointer, objectName] = objects.findLast(([other]) => item.pointer.startsWith(`${other}/`)) ?? [];
    if (objectPointer) addAction("o", `Remove ${objectName}`, bindDecision("delete", { pointer: objectPointer }));
    if (!this.current.items.length) addAction("c", this.current.isChecked ? "✓ Checked" : "Mark as checked", bindDecision("check"), this.current.isChecked ? "check checked" : "check");
    return actions;
  }

  runAction(key) {
    const action = this.listActions().find((other) => other.key === key);
    if (action) return action.run();
    const count = this.current?.items.length;
    this.showToast(key === "c" && count ? `This document still has ${formatCount(count, "item")} in the queue.` : "That doesn't apply to the selection.");
  }

  /** Returns the table for a new record: that of the item's row, or the one that best fits a problem. */
  findTable(item) {
    if (item?.row && !item.row.table.isRoot && !isObject(item.value)) return item.row.table;
    const previousRow = this.findPrecedingRow(item, this.doc.rows.flatMap(listNestedRows));
    const nestedTables = previousRow ? listNestedRows(getOuterRow(previousRow)).flatMap((row) => row.tables) : [];
    const tables = [...this.doc.tables.filter((table) => !table.isRoot), ...nestedTables];
    const countFields = (table) => Object.keys(item?.value ?? {}).filter((key) => table.schema.fields.has(key)).length;
    const scoreTable = (table) => 2 * countFields(table) + Number(table === previousRow?.table);
    return tables.sort((a, b) => scoreTable(b) - scoreTable(a))[0];
  }

  /** Returns the last of `rows` that has most of its values before `item` in the text. */
  findPrecedingRow(item, rows) {
    return rows.findLast((row) => {
      const starts = row.values.map(({ start }) => start).filter((start) => start != null);
      return !row.table.isRoot && 2 * starts.filter((start) => start < item?.start).length > starts.length;
    });
  }

  openEditForm(value) {
    if (value.list?.pointer === value.pointer) return this.openAddForm(value.list); // an empty list or dict
    this.editor.openForm({ action: "edit", pointer: value.pointer }, value.column, value.schema, value.text);
  }

  /** Opens the form for a record after `item`'s own, or at a problem's position with its rejected values. */
  openAddForm(list, item = null) {
    if (!this.schema) return this.showToast(this.notices.at(-1), "error");
    if (this.editor.isDirty) return this.showToast("Save or cancel the edit first.", "error");
    if (list.isDict) return this.editor.openForm({ action: "edit", pointer: list.pointer, needsKey: true }, "value", list.schema, null);
    const target = { action: "add", pointer: list.pointer }, isProblem = item?.isNote && item.start != null;
    if (list.rows && item) {
      const previousRow = item.row?.table === list ? item.row : this.findPrecedingRow(item, list.rows);
      if (previousRow || isProblem) target.position = Math.floor(previousRow?.position ?? -1) + 1;
    }
    if (isProblem && item.end - item.start < 1000) target.near = this.doc.toCodePoints((item.start + item.end) >> 1);
    this.editor.openForm(target, list.rows ? "New record" : "New item", list.schema, item?.isNote ? (item.value ?? null) : null);
  }

  closeEditor() {
    this.editor.closeForm();
    this.endTextSelection();
  }

  postDecision(request) {
    const { name, revision } = this.doc.view.summary;
    const previous = request.action === "check" ? this.doc.view.check : this.doc.findMark(request.pointer ?? "")?.id;
    return fetchJson("decisions", { method: "POST", body: JSON.stringify({ name, revision, previous, ...request }) });
  }

  async saveDecision(request) {
    const queueIndex = this.findQueueIndex(), position = this.getQueuePosition(), key = this.selected?.key;
    const { id, view } = await this.trackSave(() => this.postDecision(request)).catch((error) => this.handleRefusal(error, request));
    if (!id) return;
    this.undoIds.push(id);
    this.searchTexts = null;
    this.closeEditor();
    this.updateSummary(view.summary);
    const addedPointer = request.action === "add" && Object.keys(view.marks).find((pointer) => view.marks[pointer].id === id);
    this.refreshView(view, key);
    if (addedPointer && !this.selected?.isNote) this.selectItem(this.doc.values.find(({ pointer }) => `${pointer}/`.startsWith(`${addedPointer}/`)));
    if (request.action === "add") return this.showToast(this.selected?.isNote ? "Added. Press A once the problem is resolved." : "Added.");
    if (queueIndex < 0 || this.findQueueIndex() >= 0) return;
    // The decision resolved the selected item, so move to the one that took its index.
    const lastIndex = this.queue.findLastIndex(({ summary }) => summary.index <= this.current.index);
    if (this.queue.length) await this.moveInQueue(1, undefined, Math.min(position - 1, lastIndex));
    else this.showToast("The queue is empty. Press C on each document that you have checked in full.");
  }

  async trackSave(sendChange) {
    const saveState = Object.assign(getById("save-state"), { textContent: "Saving…", className: "" });
    this.isSaving = true;
    try {
      const response = await sendChange();
      getById("toast").hidden = true;
      Object.assign(saveState, { textContent: "Saved", className: "saved" });
      return response;
    } catch (error) {
      Object.assign(saveState, { textContent: "Not saved", className: "failed" });
      throw error;
    } finally {
      this.isSaving = false;
      this.saveCount++;
    }
  }

  /** Reports why `request` was not saved. An open form keeps its texts, unless its target may have moved. */
  async handleRefusal(error, request) {
    this.bufferedKeys = [];
    let { message } = error;
    if (error.isOffline) this.showBanner(message);
    if (error.status === 409) {
      // A rerun moves pointers, and so does the removal of an added record.
      const view = await this.fetchView(this.current), isInAddition = this.doc.findMark(request.pointer ?? "")?.action === "add";
      const isSameTarget = view.summary.revision === this.doc.view.summary.revision && !isInAddition;
      const keepsForm = isSameTarget || (request.action === "add" && !/\/\d+(\/|$)/.test(request.pointer));
      this.updateSummary(view.summary);
      this.refreshView(view);
      const value = isSameTarget && request.action === "edit" && this.doc.itemsByKey.get(request.pointer);
      if (value) message += ` It is now “${value.text ?? ""}”. Save again to replace that.`;
      else if (request.texts) message += ` Your entry “${Object.values(request.texts).filter(Boolean).join(", ")}” was not saved.`;
      else message += " Your decision was not saved. Check the new state, and repeat it.";
      if (!keepsForm) this.editor.closeForm();
    }
    if (this.editor.target) this.editor.showErrors(error.fields ?? { "": message }, { isSubmitted: true });
    else this.showToast(message, "error");
    return {};
  }

  /** Undoes this tab's last decision or, after a reload, the last in the file. */
  async undoDecision() {
    if (this.editor.isDirty) return this.showToast("Save or cancel the edit first.", "error");
    const query = this.undoIds.length ? `?id=${this.undoIds.pop()}` : "";
    const { name, pointer, description } = await this.trackSave(() => fetchJson(`undo${query}`, { method: "POST" }));
    const summary = this.summaries.find(({ id }) => id === name);
    this.prefetched = this.searchTexts = null;
    if (summary) {
      const previousKeys = new Set(summary.items.map(getItemKey));
      await this.openDocument(summary);
      const restoredKey = this.current.items.map(getItemKey).find((key) => !previousKeys.has(key));
      this.selectItem(this.doc.itemsByKey.get(restoredKey ?? pointer) ?? this.doc.rowsByPointer.get(pointer)?.values[0]);
    }
    this.showToast(`Undone: ${description}.`);
  }

  // Selections in the text

  startTextSelection() {
    if (!this.textPane.textNodes.length) return this.showToast("This document has no text to select.");
    const items = [this.selected, ...(this.selected?.row?.values ?? [])];
    const { start, end } = items.find((item) => item?.start != null) ?? { start: 0, end: 0 };
    const firstWord = moveSpan(this.doc.text, [start, start], "ArrowRight", false) ?? [start, end];
    this.setTextMode(true, true);
    getById("text").focus({ preventScroll: true });
    this.textPane.selectSpan(this.lastSpan && this.editor.target ? this.lastSpan : firstWord);
    this.showToast("Arrows move by a word or line. Shift+→ extends, Enter takes the selection and Esc cancels.");
  }

  endTextSelection() {
    getSelection().removeAllRanges();
    if (!this.editor.target) this.lastSpan = null;
    this.setTextMode(this.prefersText);
    (this.editor.target ? this.editor.activeField.input : this.selected?.node)?.focus({ preventScroll: true });
  }

  updateTextSelection() {
    const span = this.doc && this.textPane.getSelectedSpan(), hadSelection = Boolean(this.textSelection);
    // A selection may cross the bars between a table's cells, and the line breaks of a paragraph.
    this.textSelection = span && { span, quote: this.doc.text.slice(...span).replace(/(?:\s|(?<!\\)\|)+/g, " ").replaceAll("\\|", "|") };
    if (span || hadSelection) this.renderInspector();
  }

  /** Fills the open form from the selection, or else saves it as the selected value. */
  takeSelection() {
    this.updateTextSelection();
    const { span, quote } = this.textSelection ?? {}, isFormOpen = Boolean(this.editor.target);
    if (!span) return isFormOpen || this.showToast("Select some text first. Press T to do so by keyboard.");
    if (!isFormOpen) this.runAction("e");
    if (!this.editor.target) return;
    this.lastSpan = span;
    this.editor.fillActiveField(quote, span.map((offset) => this.doc.toCodePoints(offset)));
    if (!isFormOpen && this.editor.fields.length === 1) return this.saveDecision(this.editor.buildRequest());
  }

  // Export

  openExport() {
    const checkedCount = this.summaries.filter(({ isChecked }) => isChecked).length;
    const remainder = this.queue.length ? ` ${formatCount(this.queue.length, "item")} in the queue will keep ${this.queue.length === 1 ? "its warning" : "their warnings"}.` : "";
    getById("export-summary").textContent = `${formatCount(this.summaries.length, "document")}, with your decisions applied.${remainder}`;
    getById("gold-summary").textContent = checkedCount
      ? `${formatCount(checkedCount, "checked document")}, as a file for --examples and fnextract eval.`
      : "No document is checked yet. Press C on one that is wholly correct.";
    getById("export").querySelector("[data-format=gold]").disabled = !checkedCount;
    getById("export-result").textContent = "";
    getById("export").showModal();
    getById("export").querySelector("[data-format]").focus();
  }

  async downloadExport(format) {
    const result = Object.assign(getById("export-result"), { textContent: "Exporting…", className: "" });
    const fileName = `${this.title.replace(/\.[^.]*$/, "")}.${format === "gold" ? "gold.jsonl" : `corrected.${format}`}`;
    try {
      const response = await sendRequest(`export/${format}`), url = URL.createObjectURL(await response.blob());
      Object.assign(createElement("a"), { href: url, download: fileName }).click();
      setTimeout(() => URL.revokeObjectURL(url), 60000);
      result.textContent = [`Downloaded ${fileName}.`, ...JSON.parse(response.headers.get("X-Notices"))].join(" ");
    } catch (error) {
      Object.assign(result, { textContent: error.message, className: "failed" });
    }
  }
}

const app = new ReviewApp();
app.runTask(() => app.startApp()).then(() => app.pollState());
