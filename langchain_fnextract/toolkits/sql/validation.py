"""Static validation of a model's SQL: exactly one query, with no writes. The database enforces this too."""

import re

import sqlglot
from sqlglot import Token, TokenType, exp
from sqlglot.errors import ParseError, SqlglotError

from ...errors import ToolError, truncate_repr

_MAX_QUERY_CHARS = 100_000

_FENCE = re.compile(r"```(?:[ \t]*(?!select\b|with\b|values\b)\w+(?=\s))?(.*?)```", re.S | re.I)
_LABEL = re.compile(r"(?:sql\s*query|sql|query)\s*:", re.I)
_FIRST_TOKENS = (TokenType.SELECT, TokenType.WITH, TokenType.VALUES, TokenType.L_PAREN)
_WRITE_NODES = (exp.DML, exp.DDL, exp.Drop, exp.Alter, exp.Command, exp.Into, exp.Lock)
_EXPLAIN = re.compile(
    r"explain\b\s*(\((?!\s*(select|values)\b)[\w\s,]+\)\s*|((query\s+plan|analy[sz]e|verbose)\b\s*)*)", re.I
)
_PRAGMA = re.compile(r"pragma\s+(\w+\s*\.\s*)?(?P<name>\w+)\s*(?P<argument>[(=])?", re.I)
_DESCRIBING_PRAGMAS = (
    "table_info table_xinfo table_list index_list index_info index_xinfo foreign_key_list foreign_key_check "
    "integrity_check quick_check collation_list function_list module_list compile_options"
)
# With an argument, these change the setting.
_SETTING_PRAGMAS = (
    "application_id auto_vacuum data_version encoding foreign_keys freelist_count journal_mode page_count "
    "page_size schema_version user_version"
)
_NESTING_ERROR = "The query is nested too deeply. Simplify it."
_READ_ONLY_HINT = "The database is read-only: send one SELECT."


def unwrap_sql(text: str) -> str:
    """Return `text` without a Markdown fence, a label or outer quotes, none of which can start a query."""
    for _ in range(4):
        text = text.strip()
        if label := _LABEL.match(text):
            text = text[label.end() :]
        elif fence := _FENCE.fullmatch(text):
            text = fence[1]
        elif len(text) > 1 and text[0] in "\"'`" and text.rstrip(";").endswith(text[0]):
            text = text.rstrip(";")[1:-1]
    return text.strip()


def tokenize_sql(sql: str, dialect: str) -> list[Token]:
    if len(sql) > _MAX_QUERY_CHARS:
        raise ToolError(f"The query has {len(sql):,} characters, over the limit of {_MAX_QUERY_CHARS:,}.")
    if "\0" in sql:
        raise ToolError("The query holds a NUL character. Remove it.")
    try:
        return sqlglot.tokenize(sql, dialect)
    except SqlglotError:
        message = f"The query has an unclosed quote or comment: {truncate_repr(sql)}. Correct it."
        raise ToolError(message) from None


def is_read_only_pragma(name: str, has_argument: bool) -> bool:
    name = name.lower()
    return name in _DESCRIBING_PRAGMAS.split() or (name in _SETTING_PRAGMAS.split() and not has_argument)


def validate_statement(sql: str, dialect: str) -> tuple[str, str]:
    """Return the EXPLAIN clause of `sql`, or "", and the rest: a read-only query, PRAGMA or SHOW."""
    sql, tokens = _extract_statement(sql, dialect)
    statement = sql[tokens[0].start :]
    if explain := _EXPLAIN.match(statement):
        return explain[0], parse_query(statement[explain.end() :], dialect)[0]
    if dialect == "sqlite" and (pragma := _PRAGMA.match(statement)):
        if not is_read_only_pragma(pragma["name"], bool(pragma["argument"])):
            raise ToolError(f"{truncate_repr(statement)} is not allowed. {_READ_ONLY_HINT}")
        return "", statement
    if dialect == "postgres" and re.fullmatch(r"show\s[\w\s.]+", statement, re.I):
        return "", statement
    return "", _parse_statement(sql, tokens, dialect)[0]


def parse_query(sql: str, dialect: str) -> tuple[str, exp.Expr]:
    """Return `sql` without its semicolon, and its syntax tree. It must be one read-only query."""
    return _parse_statement(*_extract_statement(sql, dialect), dialect)


def _extract_statement(sql: str, dialect: str) -> tuple[str, list[Token]]:
    """Return the only statement in `sql`, without its semicolon, and its tokens."""
    tokens = tokenize_sql(sql, dialect)
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        sql = sql[: tokens.pop().start]
    if not tokens:
        raise ToolError("The query is empty. Send one SELECT.")
    if any(token.token_type == TokenType.SEMICOLON for token in tokens):
        raise ToolError(f"Only one statement can be run at a time, and this has several. {_READ_ONLY_HINT}")
    return sql, tokens


def _parse_statement(sql: str, tokens: list[Token], dialect: str) -> tuple[str, exp.Expr]:
    if tokens[0].token_type not in _FIRST_TOKENS:
        raise ToolError(
            f"A statement that begins with {truncate_repr(tokens[0].text)} is not allowed. {_READ_ONLY_HINT}"
        )
    tree = _parse_tokens(tokens, sql, dialect)
    if tree is None or not isinstance(tree, exp.Query | exp.Values) or tree.find(*_WRITE_NODES):
        raise ToolError(f"The statement would write, or lock rows, which is not allowed. {_READ_ONLY_HINT}")
    return sql.rstrip(), tree


def _parse_tokens(tokens: list[Token], sql: str, dialect: str) -> exp.Expr | None:
    # The parser backtracks, and without max_nodes would take hours on 30 nested calls.
    parser = sqlglot.Dialect.get_or_raise(dialect).parser(max_nodes=5000 + 10 * len(tokens))
    try:
        return parser.parse(tokens, sql)[0]
    except ParseError as error:
        if str(error).startswith("Maximum"):
            raise ToolError(_NESTING_ERROR) from None
        context = error.errors[0].get("highlight") if error.errors else sql
        raise ToolError(f"The query has a syntax error near {truncate_repr(context)}. Correct it.") from None
    except RecursionError:
        raise ToolError(_NESTING_ERROR) from None
