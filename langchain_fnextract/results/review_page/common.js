"use strict";

const getById = (id) => document.getElementById(id);
const formatNumber = new Intl.NumberFormat("en").format;
const formatCount = (number, noun) => `${formatNumber(number)} ${noun}${number === 1 ? "" : "s"}`;
const formatRange = (noun, first, last) => (first === last ? `${noun} ${first}` : `${noun}s ${first} to ${last}`);
const clampNumber = (number, min, max) => Math.max(min, Math.min(number, max));
const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
const joinPointer = (pointer, key) => `${pointer}/${String(key).replaceAll("~", "~0").replaceAll("/", "~1")}`;
const getParentPointer = (pointer) => pointer.slice(0, pointer.lastIndexOf("/"));
const splitPointer = (pointer) => pointer.split("/").slice(1).map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));

// Strings become text nodes, so nothing from a document or a model is ever parsed as HTML.
function createElement(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function createButton(className, onClick, ...children) {
  return Object.assign(createElement("button", className, ...children), { type: "button", onclick: onClick });
}

/** Isolates `text`, so that right-to-left text doesn't reorder the words around it. */
const isolateText = (text) => createElement("bdi", "", text);

function clearSelection(root) {
  for (const node of root.querySelectorAll(".selected, .in-record")) node.classList.remove("selected", "in-record");
}

// Unicode doesn't decompose these into a letter and an accent.
const PLAIN_LETTERS = { ß: "ss", ø: "o", ł: "l", đ: "d", æ: "ae", œ: "oe", ı: "i", ς: "σ", "’": "'" };

/** Returns `text` without case or accents. */
function normalizeText(text) {
  const letters = text.normalize("NFKD").toLowerCase().replace(/\p{M}/gu, "");
  return letters.replace(/[ßøłđæœıς’]/g, (letter) => PLAIN_LETTERS[letter]);
}

/** Scrolls one pane only: scrollIntoView would move a notebook around the page too. */
function scrollToNode(pane, node, retryCount = 0) {
  const scroller = node.closest(".block") ?? pane;
  const nodeRect = node.getBoundingClientRect(), paneRect = pane.getBoundingClientRect();
  if (nodeRect.left < paneRect.left || nodeRect.right > paneRect.right - 12) {
    scroller.scrollLeft += nodeRect.left - paneRect.left - Math.max((paneRect.width - nodeRect.width) / 2, 24);
  }
  if (nodeRect.top < paneRect.top + 36 || Math.min(nodeRect.bottom, nodeRect.top + 90) > paneRect.bottom - 48) {
    pane.scrollTop += nodeRect.top - paneRect.top - paneRect.height / 3;
  }
  // Blocks that come into view replace their estimated heights with real ones, which can shift the node.
  cancelAnimationFrame(pane.pendingScroll);
  if (retryCount) pane.pendingScroll = requestAnimationFrame(() => scrollToNode(pane, node, retryCount - 1));
}

/** Returns how many of the ascending `numbers` are less than `limit`. */
function countBelow(numbers, limit) {
  let low = 0, high = numbers.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (numbers[middle] < limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** A JSON Schema node with its references resolved and its union's variants merged. */
class SchemaNode {
  constructor(node, root = node) {
    this.root = root;
    const expandNode = (child) => {
      if (!isObject(child)) return [];
      if (child.$ref) return expandNode(splitPointer(child.$ref).reduce((parent, key) => parent?.[key], root));
      return [child, ...(child.anyOf ?? child.oneOf ?? []).flatMap(expandNode)];
    };
    this.variants = expandNode(node);
    this.types = this.listKeyword("type").flat().filter((type) => type !== "null");
    this.isArray = this.types.length > 0 && this.types.every((type) => type === "array");
    this.isNullable = this.listKeyword("type").flat().includes("null");
    this.isDict = this.types.includes("object") && !this.listKeyword("properties").length;
  }

  listKeyword(keyword) {
    return this.variants.filter((variant) => keyword in variant).map((variant) => variant[keyword]);
  }

  get fields() {
    const entries = () => this.listKeyword("properties").flatMap(Object.entries);
    return (this.cachedFields ??= new Map(entries().map(([key, node]) => [key, new SchemaNode(node, this.root)])));
  }

  get item() {
    return (this.cachedItem ??= new SchemaNode(this.listKeyword("items")[0], this.root));
  }

  getField(key) {
    return this.fields.get(key) ?? new SchemaNode(this.listKeyword("additionalProperties")[0], this.root);
  }
}
