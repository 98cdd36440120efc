const HUES = [215, 145, 275, 185, 85, 310, 240, 165]; // no red or amber: those mark errors and warnings
const KIND_LABELS = { stale: "Queued again", failed_chunk: "Not read", unread: "Not read", rejected_record: "Rejected" };
const CHARACTER_RANGE = /(^|\. )Characters (\d+) to (\d+)|\bat characters (\d+) to (\d+)/g;

const getKindLabel = (kind) => KIND_LABELS[kind] ?? kind[0].toUpperCase() + kind.slice(1);
const getItemKey = (item) => `${item.kind} ${item.id ?? item.problem ?? item.pointer}`;

/** Returns `message` for a person: with pages or lines for character offsets, and without a rejected record. */
function formatMessage(message, doc) {
  if (/^[^A-Z][^]* was rejected\. /.test(message)) {
    const reasons = message.slice(message.lastIndexOf(" was rejected. ") + " was rejected. ".length);
    const subject = message.startsWith("{") ? "record" : "value";
    return `This ${subject} is not valid. ${reasons.replace(/(^|; )(?:\/[^/:]*)*?\/(?:\d+: |([^/:]*: ))/g, "$1$2")}`;
  }
  return message.replace(CHARACTER_RANGE, (_, prefix, ...groups) => {
    const [start, end] = groups.slice(0, 4).filter(Boolean).map(Number);
    const location = doc?.text && doc.describeLocation(doc.toUtf16(start), doc.toUtf16(end));
    if (prefix === undefined) return location ? `on ${location}` : "elsewhere";
    return prefix + (location ? `The words on ${location}` : "Some words");
  });
}

/**
 * One document as tables of rows of values, and notes: its problems, stale decisions and other warnings.
 * The values outside any list of records form a table with a row for each. With a `schema`, fields and lists
 * that the data lacks are included, so that they can be filled in.
 */
class DocumentModel {
  constructor(view, queueItems, schema) {
    Object.assign(this, { view, text: view.text, isEditable: Boolean(schema) });
    this.marks = new Map(Object.entries(view.marks));
    this.unsupported = new Set(view.unsupported);
    this.corrected = new Set(view.corrected);
    this.astralOffsets = [...view.text.matchAll(/[\u{10000}-\u{10ffff}]/gu)].map((match) => match.index);
    this.astralCodePoints = this.astralOffsets.map((offset, index) => offset - index);
    Object.assign(this, { hues: new Map(), values: [], rows: [], tables: [], itemsByKey: new Map(), rowsByPointer: new Map() });
    this.optionalObjects = new Map(); // the name of each object that can be removed, by pointer
    this.addRoot(view.data, schema ?? new SchemaNode());
    this.numberPages();
    this.notes = this.buildNotes(queueItems);
  }

  /** Converts a code point offset to JavaScript's, in which an emoji has length 2. */
  toUtf16(offset) {
    return offset == null ? null : Math.min(offset + countBelow(this.astralCodePoints, offset), this.text.length);
  }

  toCodePoints(offset) {
    return offset - countBelow(this.astralOffsets, offset);
  }

  getHue(name) {
    if (!this.hues.has(name)) this.hues.set(name, HUES[this.hues.size % HUES.length]);
    return this.hues.get(name);
  }

  /** Returns the decision that applies to `pointer`: the outermost change at or above it, or else its own. */
  findMark(pointer) {
    let change;
    for (let prefix = pointer; this.marks.size; prefix = getParentPointer(prefix)) {
      const mark = this.marks.get(prefix);
      if (mark && mark.action !== "accept") change = { ...mark, pointer: prefix };
      if (!prefix) break;
    }
    return change ?? this.marks.get(pointer);
  }

  addRoot(data, schema) {
    if (data === null && schema.fields.size) data = {};
    if (Array.isArray(data) || (data === null && schema.isArray)) {
      this.tables.push(this.buildTable(data ?? [], "", "", schema, null));
    } else if (data !== null) {
      const table = { isRoot: true, columns: new Set(), rows: [] }, root = this.createRow(table, "");
      this.addField(root, data, "", "", schema);
      for (const [name, values] of root.cells) {
        const row = { ...this.createRow(table, null), cells: new Map([[name, values]]), values };
        for (const value of values) value.row = row;
        table.rows.push(row);
      }
      this.tables.push(table, ...root.tables);
      for (const row of root.tables.flatMap((child) => child.rows)) row.parent = null;
    }
    this.rows = this.tables.flatMap((table) => table.rows);
    this.values = this.rows.flatMap(listNestedRows).flatMap((row) => row.values);
  }

  createRow(table, pointer, parent = null) {
    return { table, pointer, parent, cells: new Map(), values: [], tables: [], notes: [] };
  }

  buildTable(items, pointer, name, schema, parent) {
    const table = { pointer, name, schema: schema.item, columns: new Set(), rows: [] };
    const getPosition = (index) => (this.marks.get(`${pointer}/${index}`)?.position ?? index + 0.5) - 0.5;
    for (const index of [...items.keys()].sort((a, b) => getPosition(a) - getPosition(b))) {
      const row = this.createRow(table, `${pointer}/${index}`, parent);
      Object.assign(row, { number: table.rows.length + 1, position: getPosition(index), mark: this.marks.get(row.pointer) });
      this.addField(row, items[index], row.pointer, "", schema.item);
      this.rowsByPointer.set(row.pointer, row);
      table.rows.push(row);
    }
    // A null such as `address` needs no column of its own beside `address.city`, unless it can be filled in.
    for (const column of this.isEditable ? [] : [...table.columns]) {
      const isNull = (row) => (row.cells.get(column) ?? []).every((value) => value.text === null);
      const hasChildren = [...table.columns].some((other) => other.startsWith(`${column}.`));
      if (!(hasChildren || table.rows.some((row) => row.tables.some((child) => child.name === column)))) continue;
      if (!table.rows.every(isNull)) continue;
      table.columns.delete(column);
      for (const row of table.rows) row.values = row.values.filter((value) => value.column !== column);
    }
    return table;
  }

  /** Adds `data` to `row`: an object as columns, a list of records as a table, and other lists as one cell. */
  addField(row, data, pointer, name, schema, list = null) {
    if (isObject(data)) {
      const isUnion = schema.listKeyword("properties").length > 1; // its other variants' fields don't apply
      const dict = schema.isDict ? { pointer, schema: schema.getField(""), isDict: true } : null;
      if (name && (list || schema.isNullable)) this.optionalObjects.set(pointer, name);
      if (dict && !Object.keys(data).length) this.addValue(row, null, pointer, name, schema, dict);
      for (const key of new Set([...Object.keys(data), ...(isUnion ? [] : schema.fields.keys())])) {
        const child = Object.hasOwn(data, key) ? data[key] : null;
        this.addField(row, child, joinPointer(pointer, key), name ? `${name}.${key}` : key, schema.getField(key), name ? dict : null);
      }
    } else if (Array.isArray(data) || (data === null && schema.isArray)) {
      const items = data ?? [];
      if (items.some(isObject) || (!items.length && schema.item.fields.size)) {
        row.tables.push(this.buildTable(items, pointer, name, schema, row));
      } else if (items.length) {
        items.forEach((item, index) => this.addField(row, item, `${pointer}/${index}`, name, schema.item, { pointer, schema: schema.item }));
      } else if (this.isEditable || !row.table.isRoot) {
        this.addValue(row, null, pointer, name, schema, { pointer, schema: schema.item });
      }
    } else {
      this.addValue(row, data, pointer, name, schema, list);
    }
  }

  addValue(row, text, pointer, name, schema, list) {
    const column = name || "value", [start, end, page, ...boxes] = this.view.evidence[pointer] ?? [];
    const value = { key: pointer, row, pointer, column, text, schema, list, page, boxes, hue: this.getHue(column) };
    Object.assign(value, { start: this.toUtf16(start), end: this.toUtf16(end), mark: this.findMark(pointer) });
    value.warning = this.view.warnings[pointer];
    value.quote = start == null ? text : this.text.slice(value.start, value.end);
    value.state = value.quote === text ? "exact" : "inexact";
    if (!this.view.evidence[pointer]) value.state = value.warning && this.unsupported.has(pointer) ? "unsupported" : "unchecked";
    const isAdded = text !== null && (value.mark?.action === "add" || this.corrected.has(row.pointer));
    value.isCorrected = isAdded || value.mark?.action === "edit" || this.corrected.has(pointer);
    if (!row.cells.has(column)) row.cells.set(column, []);
    row.cells.get(column).push(value);
    row.values.push(value);
    row.table.columns.add(column);
    this.itemsByKey.set(pointer, value);
  }

  /** Finds the pages, which form feeds separate. Evidence tells their numbers, which need not start at 1. */
  numberPages() {
    this.pageBreaks = [...this.text.matchAll(/\f/g)].map((match) => match.index);
    const numbers = [];
    for (const { start, page } of this.values) if (start != null && page) numbers[countBelow(this.pageBreaks, start)] = page;
    const firstIndex = numbers.findIndex(Boolean);
    this.hasPages = firstIndex >= 0 || this.pageBreaks.length > 0;
    let number = firstIndex < 0 ? 0 : Math.max(numbers[firstIndex] - firstIndex - 1, 0);
    this.pageNumbers = Array.from({ length: this.pageBreaks.length + 1 }, (_, index) => (number = numbers[index] ?? number + 1));
  }

  getPage(offset) {
    return this.pageNumbers[countBelow(this.pageBreaks, offset)];
  }

  describeLocation(start, end) {
    const text = this.text.slice(start, end);
    const first = text.trim() ? start + text.length - text.trimStart().length : start;
    const last = Math.max(first, start + text.trimEnd().length - 1);
    if (this.hasPages) return formatRange("page", this.getPage(first), this.getPage(last));
    this.lineBreaks ??= [...this.text.matchAll(/\n/g)].map((match) => match.index);
    return formatRange("line", countBelow(this.lineBreaks, first) + 1, countBelow(this.lineBreaks, last) + 1);
  }

  buildNotes(queueItems) {
    const queuedProblems = new Set(queueItems.map((item) => item.problem));
    const notes = this.view.problems.map((problem) => ({
      ...problem,
      problem: problem.index,
      start: this.toUtf16(problem.start),
      end: this.toUtf16(problem.end ?? problem.start),
      isValueConflict: !queuedProblems.has(problem.index),
    }));
    for (const item of queueItems) {
      const value = item.kind === "warning" && this.itemsByKey.get(item.pointer);
      if (value) this.itemsByKey.set(getItemKey(item), value);
      else if (item.problem === undefined) notes.push({ ...item });
    }
    for (const note of notes) {
      Object.assign(note, { key: getItemKey(note), isNote: true, message: formatMessage(note.message, this) });
      if (note.pointer) note.target = this.itemsByKey.get(note.pointer);
      for (let prefix = note.pointer; prefix && !note.row; prefix = getParentPointer(prefix)) note.row = this.rowsByPointer.get(prefix);
      if (note.kind === "warning") note.row?.notes.push(note);
      this.itemsByKey.set(note.key, note);
    }
    return notes;
  }

  /** Returns each record's values and quotes as one text. The values outside records share one. */
  getSearchText(row) {
    const rows = row.table.isRoot ? row.table.rows : listNestedRows(row);
    const joinValues = () => rows.flatMap(({ values }) => values.flatMap((value) => [value.text, value.quote])).join("\n");
    return (rows[0].searchText ??= normalizeText(joinValues()));
  }
}

/** Returns `row` and the rows of the tables in it, in the order in which they are displayed. */
function listNestedRows(row) {
  return [row, ...row.tables.flatMap((table) => table.rows.flatMap(listNestedRows))];
}
