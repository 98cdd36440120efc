import json
import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path
from typing import Literal

import pytest

from langchain_fnextract import InvalidArgumentsError, SQLToolkit, ToolError
from langchain_fnextract.toolkits import NamedQuery

EXAMPLES = Path(__file__).parents[2] / "examples"
SHOP = EXAMPLES / "shop.sqlite"


def make_tools(queries, **options):
    return {tool.name: tool for tool in SQLToolkit.from_url(SHOP, queries=queries, **options).get_tools()}


def make_tool(sql, **parameters):
    return make_tools({"q": NamedQuery(sql, "A query.", parameters)})["q"]


@pytest.fixture(scope="module")
def shop_tools():
    return make_tools(EXAMPLES / "shop_queries.toml")


def test_example_database_matches_its_sql_script():
    with (
        closing(sqlite3.connect(":memory:")) as built,
        closing(sqlite3.connect(f"{SHOP.as_uri()}?mode=ro", uri=True)) as shipped,
    ):
        built.executescript((EXAMPLES / "shop.sql").read_text())
        assert list(built.iterdump()) == list(shipped.iterdump())


def test_named_queries_disable_free_sql_by_default(shop_tools):
    assert list(shop_tools) == [
        "cheapest_products",
        "products_by_prefix",
        "products_in_price_range",
        "search_products",
    ]
    assert list(make_tools({"one": ("SELECT 1", "One.")}, free_sql=True)) == ["query_db", "one"]


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("cheapest_products", {}, ["Trail Map Case", "Enamel Mug", "Wool Socks"]),
        ("cheapest_products", {"count": "1"}, ["Trail Map Case"]),
        ("products_by_prefix", {"prefix": "camp"}, ["Camp Kettle", "Camp Stove"]),
        ("products_by_prefix", {"prefix": "%"}, []),
        ("products_by_prefix", {"prefix": "') OR 1=1; DROP TABLE products; --"}, []),
        ("products_in_price_range", {"lowest": 14, "highest": 17.5}, ["Wool Socks", "Pocket Compass"]),
        ("search_products", {"keywords": "waterproof  Boots"}, ["Trail Boots", "Rain Jacket", "Ridge Tent"]),
        ("search_products", {"keywords": '" \\ ]'}, []),
    ],
)
async def test_example_queries_return_expected_rows(shop_tools, name, arguments, expected):
    rows = shop_tools[name].call(arguments)
    assert [row["name"] for row in rows] == expected
    assert await shop_tools[name].acall(arguments) == rows


def test_invalid_arguments_are_rejected(shop_tools):
    for arguments in ({"count": -1}, {"count": "many"}, {"cuont": 1}):
        with pytest.raises(InvalidArgumentsError):
            shop_tools["cheapest_products"].invoke(arguments)


def test_parameter_types_are_inferred_from_sql():
    tool = make_tool(
        "SELECT p.name, ' :not_one' AS note /* :nor_this */ "
        "FROM products p JOIN orders o ON o.product_id = p.id "
        "WHERE :config < price AND o.ordered_on >= :from AND category IN (:kinds) "
        "AND name LIKE :start || '%' GROUP BY p.id HAVING count(*) >= :times LIMIT :limit"
    )
    assert tool.args == {
        "config": {"type": "number"},
        "from": {"type": "string", "format": "date"},
        "kinds": {"type": "array", "items": {"type": "string"}, "minItems": 1},
        "start": {"type": "string"},
        "times": {"type": "integer"},
        "limit": {"type": "integer", "minimum": 0},
    }
    arguments = {"config": 9, "from": "2026-09-10", "kinds": ["tools", "clothing"], "start": "W", "times": 2}
    assert tool.call(arguments | {"limit": 5}) == [{"name": "Wool Socks", "note": " :not_one"}]


def test_declared_types_and_optional_parameters():
    tool = make_tool(
        "SELECT count(*) AS n, :day AS day FROM products WHERE (:kind IS NULL OR category = :kind)",
        kind=Literal["tools", "cooking"] | None,
        day=date,
    )
    assert tool.args["kind"] == {"type": "string", "enum": ["tools", "cooking"]}
    assert tool.call({"day": "2026-01-02"}) == [{"n": 12, "day": "2026-01-02"}]
    assert tool.call({"day": "2026-01-02", "kind": "tools"})[0]["n"] == 3


def test_queries_load_from_json_and_names_are_sanitized(tmp_path):
    (tmp_path / "q.json").write_text(
        json.dumps({"count products": {"sql": "SELECT 12 n;", "description": "N."}})
    )
    assert make_tools(tmp_path / "q.json")["count_products"].invoke({}) == "n\n12"


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (("DELETE FROM products WHERE id = :id", "Remove."), "read-only"),
        (("SELECT nmae FROM products", "Names."), "no such column: nmae"),
        (("SELECT :x", "Echo."), "type of :x is unknown"),
        (("SELECT name FROM products WHERE id = ?", "By id."), "without a name"),
        (("SELECT 1", "One.", {"x": int}), "has no :x"),
        (("SELECT :x", "Echo.", {"x": {"type": "integer", "minimum": "a"}}), "invalid"),
        ({"sql": "SELECT 1"}, "a description"),
        ("SELECT 1", "a description"),
    ],
)
def test_invalid_query_is_rejected_at_construction(entry, cause):
    with pytest.raises(ToolError, match=f"query mine .*{cause}"):
        make_tools({"mine": entry})


def test_empty_queries_do_not_enable_free_sql():
    with pytest.raises(ToolError, match="queries must map one or more names"):
        make_tools({})
