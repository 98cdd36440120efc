"""Tool search: which of a registry's tools a request offers when they don't all fit."""

import asyncio
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, partial
from statistics import fmean

from langchain_core.embeddings import Embeddings

from ..errors import SchemaError, truncate_repr
from ..models import Effect, Steps
from ..prompts import ASK_USER, FunctionSet, texts
from .abbreviation import ABBREVIATION_MARK, abbreviate_schema, remove_links
from .embedding_index import EmbeddingIndex
from .keyword_index import KeywordIndex
from .registry import RegisteredTool, ToolRegistry

RESERVED_TOOL_COUNT = 2
_MAX_SEARCH_RESULTS = 5
_MAX_RANKED_CHARACTERS = 48_000  # For the definitions that ranking selects.
_MAX_UNABBREVIATED_CHARACTERS = 14_000  # The part of those that is for the best matches, in full.
_MIN_ABBREVIATED_CHARACTERS = 500  # A shorter definition is always offered in full.
_WRAPPER_CHARACTERS = 70  # The JSON around a tool's name, description and parameters.
_KEYWORD_WEIGHT = 0.5  # Relative to the similarity of embeddings.
_ABBREVIATION_NOTE = (
    "A tool marked {mark} has more documentation and fields. "
    "If you are unsure of its arguments, first call {name} with its name."
)


class ToolSelection(FunctionSet):
    """The tools in one request, with the reserved ones that apply."""

    def __init__(self, registry: ToolRegistry, tools: Sequence[RegisteredTool]) -> None:
        self.offered_tools = tools
        notes = []
        if len(tools) < len(registry.tool_names):
            notes.append(texts.SEARCH_NOTE.format(count=len(registry.tool_names), name=registry.search_name))
        if any(tool is not registry.by_name[tool.name] for tool in tools):
            notes.append(_ABBREVIATION_NOTE.format(mark=ABBREVIATION_MARK, name=registry.search_name))
        self.note = " ".join(notes)
        reserved_names = [ASK_USER, registry.search_name] if notes else [ASK_USER]
        super().__init__([*tools, *(registry.by_name[name] for name in reserved_names)])


class ToolIndex:
    """The search index over a registry, which all runs of a `Caller` share."""

    def __init__(self, registry: ToolRegistry, max_characters: int, embeddings: Embeddings | None) -> None:
        if embeddings is not None and not hasattr(embeddings, "embed_documents"):
            raise SchemaError(f"embeddings must be a LangChain Embeddings, got {truncate_repr(embeddings)}.")
        self.registry, self.max_characters = registry, max_characters
        self.tools = [registry.by_name[name] for name in registry.tool_names]
        self.embedding_index = None
        if embeddings is not None:
            documents = [
                f"{tool.schema.name}: {remove_links(tool.schema.description)}" for tool in self.tools
            ]
            self.embedding_index = EmbeddingIndex(embeddings, documents)
        self._abbreviated_tools: dict[str, RegisteredTool] = {}
        self._last_selection: ToolSelection | None = None

    @cached_property
    def keyword_index(self) -> KeywordIndex:
        return KeywordIndex(self.tools)

    def fits_request(self, max_tools: int) -> bool:
        """Return whether one request can offer every tool in full."""
        if len(self.tools) >= max_tools:
            return False
        return len(_truncate_tools(self.tools, self.max_characters)) == len(self.tools)

    def abbreviate_tool(self, tool: RegisteredTool) -> RegisteredTool:
        """Return `tool` with a short definition, which is only for display."""
        if tool.character_count < _MIN_ABBREVIATED_CHARACTERS:
            return tool
        if tool.name not in self._abbreviated_tools:
            abbreviated_tool = RegisteredTool(tool.name, abbreviate_schema(tool.schema), tool.tool)
            # An abbreviation that saves little is not worth the text that it omits.
            is_shorter = abbreviated_tool.character_count < 0.8 * tool.character_count
            self._abbreviated_tools[tool.name] = abbreviated_tool if is_shorter else tool
        return self._abbreviated_tools[tool.name]

    def get_selection(self, tools: Sequence[RegisteredTool]) -> ToolSelection:
        """Return the selection of `tools`. The last is cached, so that an unchanged one is rendered once."""
        selection = self._last_selection
        if selection is None or selection.offered_tools != tools:
            selection = self._last_selection = ToolSelection(self.registry, tools)
        return selection


class ToolSelector:
    """Selects the tools for the requests of one run, and caches their ranking for its `questions`."""

    def __init__(self, index: ToolIndex, questions: Sequence[str]) -> None:
        self._index = index
        # The last question counts twice.
        self._queries = list(dict.fromkeys(["".join(questions[-1:]), " ".join(questions)]))
        self._similarities: dict[str, list[float]] = {}

    def embed_queries(self, max_tools: int, search_queries: Iterable[str] = ()) -> Steps[None]:
        """Fetch the embeddings for `select_tools`, and for `search_tools` with `search_queries`."""
        if (embedding_index := self._index.embedding_index) is None or self._index.fits_request(max_tools):
            return
        for query in [*self._queries, *search_queries]:
            if query.strip() and query not in self._similarities:
                compute = partial(embedding_index.compute_similarities, query)
                self._similarities[query] = yield Effect(compute, partial(asyncio.to_thread, compute))

    def search_tools(self, query: str) -> list[str]:
        """Return the names of the best matches for `query`, after any tools that it names."""
        names = self._index.registry.tool_names
        words = query.replace(",", " ").split()
        matches = [word for word in words if word in names]
        scores = self._compute_scores(query)
        matches += [names[index] for index in self._sort_indexes(scores) if scores[index] > 0]
        return list(dict.fromkeys(matches))[:_MAX_SEARCH_RESULTS]

    def select_tools(
        self, matched_names: Sequence[str], max_tools: int, called_names: Collection[str] = ()
    ) -> ToolSelection:
        """Return all tools if they fit, or else `matched_names` and then the most relevant others.

        The tools in `matched_names` and `called_names` are never abbreviated.
        """
        index = self._index
        if index.fits_request(max_tools):
            return index.get_selection(index.tools)
        names = list(dict.fromkeys([*matched_names, *self._ranked_names]))[: max_tools - RESERVED_TOOL_COUNT]
        tools = [index.registry.by_name[name] for name in names]
        # A model with a small limit gets only a few tools, all in full.
        if index.max_characters > _MAX_RANKED_CHARACTERS:
            matched_count = len(matched_names)
            tools[matched_count:] = self._fit_ranked_tools(tools[matched_count:], called_names)
        return index.get_selection(_truncate_tools(tools, index.max_characters))

    def _fit_ranked_tools(
        self, tools: list[RegisteredTool], called_names: Collection[str]
    ) -> list[RegisteredTool]:
        """Return the leading `tools` that fit the size limit, abbreviating the later ones if necessary."""
        if len(_truncate_tools(tools, _MAX_RANKED_CHARACTERS)) == len(tools):
            return tools
        full_count = len(_truncate_tools(tools, _MAX_UNABBREVIATED_CHARACTERS))
        offered_tools: list[RegisteredTool] = []
        remaining_characters = _MAX_RANKED_CHARACTERS
        for rank, tool in enumerate(tools):
            displayed_tool = tool if rank < full_count else self._index.abbreviate_tool(tool)
            remaining_characters -= displayed_tool.character_count + len(tool.name) + _WRAPPER_CHARACTERS
            if remaining_characters < 0 and offered_tools:
                break
            offered_tools.append(tool if tool.name in called_names else displayed_tool)
        return offered_tools

    @cached_property
    def _ranked_names(self) -> list[str]:
        scores = [sum(column) for column in zip(*map(self._compute_scores, self._queries), strict=True)]
        return [self._index.tools[index].name for index in self._sort_indexes(scores)]

    def _compute_scores(self, query: str) -> list[float]:
        scores = self._index.keyword_index.compute_scores(query)
        if query not in self._similarities:
            return scores
        pairs = zip(_standardize_scores(scores), _standardize_scores(self._similarities[query]), strict=True)
        return [_KEYWORD_WEIGHT * score + similarity for score, similarity in pairs]

    def _sort_indexes(self, scores: Sequence[float]) -> list[int]:
        priors = self._index.keyword_index.priors
        return sorted(range(len(scores)), key=lambda index: (-scores[index], -priors[index]))


def _standardize_scores(scores: Sequence[float]) -> list[float]:
    """Return the z-scores, which put keyword scores and similarities on one scale."""
    mean = fmean(scores)
    deviation = max(fmean((score - mean) ** 2 for score in scores) ** 0.5, 1e-9)
    return [(score - mean) / deviation for score in scores]


def _truncate_tools(tools: list[RegisteredTool], max_characters: int) -> list[RegisteredTool]:
    """Return the leading `tools` whose definitions fit in `max_characters`, and at least one."""
    character_count = 0
    for index, tool in enumerate(tools):
        character_count += tool.character_count
        if character_count > max_characters:
            return tools[: max(index, 1)]
    return tools


def format_search_results(matches: Sequence[str], selection: ToolSelection) -> str:
    """Return the search tool's result, which lists only the `matches` that `selection` offers."""
    offered_names = [name for name in matches if name in selection.tool_names]
    if not offered_names:
        return "No tool matches those words. Try others, or say that there is none."
    return f"{texts.SEARCH_RESULTS} {', '.join(offered_names)}"
