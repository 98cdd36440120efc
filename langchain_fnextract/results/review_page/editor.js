const FORMAT_HINTS = { date: "YYYY-MM-DD", "date-time": "YYYY-MM-DDTHH:MM", time: "HH:MM" };

/** Returns the inputs for a value of `schema`: one for a scalar, or one for each field of an object. */
function listInputs(schema, data, suffix = "", isRequired = false) {
  if (!schema.fields.size || splitPointer(suffix).length > 2) {
    const text = data !== null && typeof data === "object" ? JSON.stringify(data) : (data ?? "");
    return [{ schema, suffix, text, isRequired }];
  }
  const requiredKeys = suffix && !isRequired ? [] : schema.listKeyword("required").flat();
  return [...schema.fields].flatMap(([key, field]) => {
    const child = isObject(data) && Object.hasOwn(data, key) ? data[key] : null;
    // The records of a nested list are added afterwards, in their own table.
    if (field.item.fields.size && child === null && !field.listKeyword("minItems")[0]) return [];
    return listInputs(field, child, joinPointer(suffix, key), requiredKeys.includes(key));
  });
}

/** The form that edits a value or adds a record. The server validates its texts as they are typed. */
class Editor {
  static VALIDATION_DELAY = 150; // milliseconds

  constructor(root, { onValidate, onSubmit, onCancel, onSelectText }) {
    Object.assign(this, { root, onValidate, onCancel, onSelectText, target: null });
    root.onsubmit = (event) => {
      event.preventDefault();
      clearTimeout(this.timer);
      onSubmit(this.buildRequest());
    };
  }

  /** `target` holds the request's action and pointer, and `needsKey` for a new entry of a dict. `data` fills the inputs. */
  openForm(target, title, schema, data) {
    this.target = target;
    this.fields = listInputs(schema, data).map((input, index) => this.buildField(input, index, title));
    if (target.needsKey) {
      this.fields.unshift(this.buildField({ schema: new SchemaNode(), suffix: "key", text: "", isRequired: true }, "key", "key"));
      this.fields[0].input.required = true;
    }
    this.errorNode = createElement("p", "form-error");
    const saveButton = createElement("button", "primary", target.action === "add" ? "Add" : "Save", createElement("kbd", "", "Enter"));
    const buttons = [saveButton, createButton("", this.onCancel, "Cancel", createElement("kbd", "", "Esc"))];
    buttons.push(createButton("", this.onSelectText, "Select in the text", createElement("kbd", "", "Alt+T")));
    const fieldList = createElement("div", "fields", ...this.fields.map(({ node }) => node));
    if (this.fields.at(-1).suffix) fieldList.prepend(createElement("h3", "", title));
    this.root.replaceChildren(fieldList, this.errorNode, createElement("div", "buttons", ...buttons));
    this.root.hidden = false;
    getById("records-section").classList.add("editing");
    this.activeField = this.fields[0];
    this.activeField.input.focus();
    this.activeField.input.select();
  }

  get isDirty() {
    return Boolean(this.target) && this.fields.some(({ isTouched }) => isTouched);
  }

  closeForm() {
    clearTimeout(this.timer);
    this.target = null;
    this.root.hidden = true;
    getById("records-section").classList.remove("editing");
    this.root.replaceChildren();
  }

  buildField({ schema, suffix, text, isRequired }, index, title) {
    const input = createElement(text.includes("\n") ? "textarea" : "input"), error = createElement("small", "field-error");
    const placeholder = FORMAT_HINTS[schema.listKeyword("format")[0]] ?? (schema.isArray ? "JSON list" : schema.types.join(" or "));
    Object.assign(input, { value: text, placeholder, id: `field-${index}`, name: suffix, dir: "auto", spellcheck: false });
    const label = createElement("label", isRequired ? "required" : "", splitPointer(suffix).join(".") || title);
    Object.assign(label, { htmlFor: input.id, title: schema.listKeyword("description")[0] ?? "" });
    const field = { suffix, input, error, node: createElement("div", "form-field", label, input, error) };
    const choices = schema.types.includes("boolean") ? ["true", "false"] : schema.listKeyword("enum").flat().filter((choice) => choice !== null);
    if (choices.length) {
      field.node.append(Object.assign(createElement("datalist", "", ...choices.map((choice) => new Option(choice))), { id: `choices-${index}` }));
      input.setAttribute("list", `choices-${index}`);
    }
    input.onfocus = () => (this.activeField = field);
    input.oninput = () => {
      if (!field.quote?.includes(input.value.trim())) field.span = null; // it may be trimmed, but not retyped
      field.isTouched = true;
      this.scheduleValidation();
    };
    return field;
  }

  /** Puts a selection from the document in the input that last had the focus. */
  fillActiveField(quote, span) {
    Object.assign(this.activeField, { quote, span, isTouched: true }).input.value = quote;
    this.activeField.input.focus();
    this.scheduleValidation();
  }

  buildRequest() {
    const { action, pointer, position, near, needsKey } = this.target, fields = this.fields.slice(needsKey ? 1 : 0);
    const texts = Object.fromEntries(fields.map(({ suffix, input }) => [suffix, input.value]));
    const spans = Object.fromEntries(fields.filter(({ span }) => span).map(({ suffix, span }) => [suffix, span]));
    return { action, pointer: needsKey ? joinPointer(pointer, this.fields[0].input.value.trim()) : pointer, position, near, texts, spans };
  }

  scheduleValidation() {
    clearTimeout(this.timer);
    const timer = (this.timer = setTimeout(async () => {
      const { fields } = this, messages = await this.onValidate(this.buildRequest());
      if (timer === this.timer && fields === this.fields && this.target) this.showErrors(messages, { isSubmitted: false });
    }, Editor.VALIDATION_DELAY));
  }

  /** `messages` are keyed by a field's suffix. Until the form is submitted, untouched fields show none. */
  showErrors(messages, { isSubmitted }) {
    const remaining = new Map(Object.entries(messages));
    for (const field of this.fields) {
      field.isTouched ||= isSubmitted;
      field.error.textContent = (field.isTouched && remaining.get(field.suffix)) || "";
      field.input.ariaInvalid = Boolean(field.error.textContent);
      remaining.delete(field.suffix);
    }
    const describeEntry = ([suffix, message]) => (suffix ? `${splitPointer(suffix).join(".")}: ${message}` : message);
    this.errorNode.textContent = isSubmitted ? [...remaining].map(describeEntry).join(" ") : "";
    if (isSubmitted) (this.fields.find(({ error }) => error.textContent) ?? this.activeField).input.focus();
  }
}

/** Returns the span after an arrow key: another word or line or, with Shift, one word more or fewer. */
function moveSpan(text, [start, end], key, isExtending) {
  const firstOffset = Math.max(start - 5000, 0), pattern = /[^\s|]*[\p{L}\p{N}][^\s|]*/gu;
  const words = [...text.slice(firstOffset, end + 5000).matchAll(pattern)].flatMap((match) => {
    // Chinese, Japanese and Thai have no spaces, so each character is a step. Outer punctuation is left out.
    const parts = match[0].matchAll(/[\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\p{sc=Thai}]|[^\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\p{sc=Thai}"“‘]*[\p{L}\p{N}\p{M}%)](?<![\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\p{sc=Thai}])/gu);
    return [...parts].map((part) => [0, part[0].length].map((offset) => firstOffset + match.index + part.index + offset));
  });
  const nextWord = words.find((word) => word[1] > end);
  if (key === "ArrowRight") return nextWord && [isExtending ? start : nextWord[0], nextWord[1]];
  if (key === "ArrowLeft" && isExtending) return [start, words.findLast((word) => word[1] < end && word[1] > start)?.[1] ?? end];
  if (key === "ArrowLeft") return words.findLast((word) => word[0] < start);
  const getLineStart = (offset) => text.lastIndexOf("\n", offset) + 1, lineStart = getLineStart(start);
  const neighbor = key === "ArrowUp" ? words.findLast((word) => word[0] < lineStart) : words.find((word) => word[0] > start && getLineStart(word[0]) > lineStart);
  if (!neighbor) return null;
  // Stay in the same cell of a table, or else near the same character.
  const getColumn = (offset) => {
    const cells = text.slice(getLineStart(offset), offset).split("|");
    return cells.length * 1000 + cells.at(-1).length;
  };
  const getDistance = (word) => Math.abs(getColumn(word[0]) - getColumn(start));
  return words.filter((word) => getLineStart(word[0]) === getLineStart(neighbor[0])).sort((a, b) => getDistance(a) - getDistance(b))[0];
}
