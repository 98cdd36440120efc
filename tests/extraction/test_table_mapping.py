"""`infer_table_mapping=True` gives the records of a full extraction, with fewer rows read by the model."""

import asyncio
import json
import random
import re
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, create_model

from langchain_fnextract import Cited, Extractor, Identity, ModelError, Verbatim
from tests.extraction.shipments import (
    COLUMNS,
    IRREGULARITIES,
    Shipment,
    create_responder,
    create_rows,
    format_table,
    insert_irregularities,
    read_shipments,
)
from tests.growth import count_calls
from tests.server import error, fills, says

ROWS = create_rows(80)
TABLE = format_table(ROWS)


@pytest.fixture
def extractor(server, llm):
    server.respond = create_responder()
    return Extractor(list[Shipment], llm, infer_table_mapping=True, chunk_size=100_000)


def extract_both_ways(extractor, text):
    """Return the mapped result, after asserting that a full extraction gives the same data."""
    result, full = extractor.invoke(text), extractor.with_options(infer_table_mapping=False).invoke(text)
    assert result.data == full.data
    assert result.warnings.keys() <= full.warnings.keys()
    return result


def change_shipments(change):
    """Return a responder that applies `change` to each shipment, and omits it if that gives None."""
    return create_responder(lambda shipments: {"items": list(filter(None, map(change, shipments)))})


def extend_schema(**fields):
    return list[create_model("Shipment", __base__=Shipment, **fields)]


def test_code_extracts_most_rows_with_evidence_in_their_cells(extractor, server):
    text = f"# Region North\n\n{TABLE}\nSigned by the depot.\n"
    result = extractor.invoke(text)
    requests = [request for request in server.requests if "MappingReview" not in request.tool_names]
    read_rows = {line for request in requests for line in request.text.splitlines() if "Ltd" in line}
    assert (result.usage.model_rows, result.usage.mapped_rows) == (len(read_rows), 80 - len(read_rows))
    assert len(read_rows) < 20 and not result.warnings
    assert result.data == [Shipment(**shipment) for shipment in read_shipments(text)]
    for index, row in enumerate(ROWS):
        for column in ("Firm", "Sent", "Arrived", "Amount"):
            evidence = result.evidence[f"/{index}/{column.lower()}"]
            assert evidence.start == text.index(row[column], text.index(row["Firm"]))
        assert result.evidence[f"/{index}/region"].text == "North"


@pytest.mark.heavy
@pytest.mark.parametrize("name", IRREGULARITIES)
def test_an_irregular_row_gives_the_result_of_a_full_extraction(extractor, name):
    text = format_table(insert_irregularities(create_rows(120), {37: name, 38: name, 90: name}))
    assert extract_both_ways(extractor, text).usage.mapped_rows > 60


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.heavy) for seed in range(1, 11))])
def test_generated_tables_give_the_result_of_a_full_extraction(extractor, server, seed):
    generator = random.Random(seed)
    is_german = generator.random() < 0.5
    rows = create_rows(generator.randrange(150, 250), seed, is_german=is_german)
    names = generator.sample(sorted(IRREGULARITIES), 4)
    indexes = generator.sample(range(1, len(rows)), 8)
    rows = insert_irregularities(rows, {index: generator.choice(names) for index in indexes})
    unit = generator.choice(["thousands", "dollars"])
    text = f"All Amounts in {unit}\n\n{format_table(rows)}"
    server.respond = create_responder(is_german=is_german)
    result = extractor.with_options(chunk_size=generator.choice([1500, 100_000])).invoke(text)
    assert result.data == extractor.with_options(infer_table_mapping=False).invoke(text).data
    assert result.usage.mapped_rows > 0


def test_columns_that_are_nearly_always_equal_are_told_apart(extractor):
    rows = [row if index in (21, 58) else row | {"Arrived": row["Sent"]} for index, row in enumerate(ROWS)]
    assert extract_both_ways(extractor, format_table(rows)).usage.mapped_rows > 50


def test_a_value_in_only_the_first_row_is_carried_down(extractor):
    extract_both_ways(extractor, format_table([ROWS[0], *(row | {"Firm": ""} for row in ROWS[1:])]))


@pytest.mark.heavy
def test_the_model_reads_a_remark_in_a_column_that_gives_no_field(extractor, server):
    rows = create_rows(400)
    for row in rows[5::25]:
        row["Note"] = f"Ask for {row['Firm']}"
    rows[205]["Note"] = "Sent for free"
    server.respond = change_shipments(
        lambda item: item | {"note": None, "amount": 0 if "free" in str(item["note"]) else item["amount"]}
    )
    result = extractor.invoke(format_table(rows))
    assert result.data[205].amount == 0 and result.usage.mapped_rows > 300


@pytest.mark.heavy
def test_each_table_has_its_own_unit_and_column_order(extractor):
    rows = create_rows(240)
    text = (
        f"## Region North\n\nAmounts in thousands\n\n{format_table(rows[:80])}\n"
        f"## Region South\n\nAmounts in dollars\n\n{format_table(rows[80:160])}\n"
        f"## Region West\n\n{format_table(rows[160:], COLUMNS[::-1])}"
    )
    assert extract_both_ways(extractor, text).usage.mapped_rows > 150


FIRM = ROWS[41]["Firm"]
MAX_AMOUNT = max(Decimal(row["Amount"].replace(",", "")) for row in ROWS)


def answer_review(server, respond_to_review):
    respond = server.respond
    server.respond = lambda request: (
        respond_to_review if request.tool_names == ["MappingReview"] else respond
    )(request)


RULE = "Pomiń wiersze banków"


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"instructions": RULE}, TABLE),
        ({"schema": extend_schema(firm=(str, Field(description=RULE)))}, TABLE),
        ({"schema": list[create_model("OhneBanken", __base__=Shipment)]}, TABLE),
        ({}, f"{RULE}\n\n{TABLE}"),
        ({}, f"{TABLE}\n# Uwagi\n\n{RULE}"),
        ({}, format_table([*ROWS[:40], ROWS[40] | {"Note": RULE}, *ROWS[41:]])),
    ],
    ids=["instructions", "description", "schema name", "text before", "text after", "cell"],
)
@pytest.mark.heavy
def test_a_stated_rule_makes_the_model_read_all_rows(extractor, server, options, text):
    def review_mapping(request):
        has_rule = re.search(f"{RULE}|OhneBanken", str(request["messages"]))
        return fills({"rule": "", "fits_every_row": not has_rule})(request)

    server.respond = change_shipments(lambda item: None if item["firm"] == FIRM else item)
    answer_review(server, review_mapping)
    result = extractor.with_options(**options).invoke(text)
    assert len(result.data) == 79 and result.usage.mapped_rows == 0
    assert "have a rule" in result.usage.unmapped_reason


def test_harmless_instructions_keep_the_mapping(extractor, server):
    result = extractor.with_options(instructions="Copy names exactly, and never skip a row.").invoke(TABLE)
    assert result.usage.mapped_rows > 50 and not result.warnings and result.usage.unmapped_reason is None
    [review] = [request for request in server.requests if request.tool_names == ["MappingReview"]]
    assert "/amount is from column 5." in review["messages"][0]["content"]


@pytest.mark.heavy
@pytest.mark.parametrize("answer", [says("Perhaps."), error(400)], ids=["prose", "error"])
def test_without_a_review_instructions_stop_the_mapping_and_descriptions_warn(extractor, server, answer):
    answer_review(server, lambda request: answer)
    usage = extractor.with_options(instructions=RULE).invoke(TABLE).usage
    assert usage.mapped_rows == 0 and "could not exclude" in usage.unmapped_reason
    result = extractor.with_options(schema=extend_schema(firm=(str, Field(description=RULE)))).invoke(TABLE)
    assert result.usage.mapped_rows > 50 and "descriptions" in result.warnings[""]


def test_a_limit_on_the_list_makes_the_model_read_all_rows(extractor):
    usage = extractor.with_options(schema=Annotated[list[Shipment], Field(max_length=99)]).invoke(TABLE).usage
    assert (usage.requests, usage.mapped_rows, usage.model_rows) == (1, 0, 80)
    assert usage.unmapped_reason == "The schema limits the length of a list."


@pytest.mark.parametrize(
    ("fields", "change"),
    [
        ({}, lambda item: item if Decimal(item["amount"]) < MAX_AMOUNT else None),
        ({}, lambda item: item if item["is_done"] else None),
        ({}, lambda item: item | {"firm": item["firm"].removesuffix(" Ltd")}),
        ({"amount": (Decimal, Field(ge=200))}, lambda item: item if Decimal(item["amount"]) >= 200 else None),
        (
            {"firm": (str, Field(description=f"{FIRM} now trades as Acme"))},
            lambda item: item | {"firm": item["firm"].replace(FIRM, "Acme")},
        ),
        ({"is_bank": (bool, ...)}, lambda item: item | {"is_bank": item["firm"] == FIRM}),
        ({"is_large": (bool, ...)}, lambda item: item | {"is_large": Decimal(item["amount"]) > 3800}),
    ],
    ids=["threshold", "category", "transformation", "constraint", "named value", "rare flag", "derived flag"],
)
@pytest.mark.heavy
def test_filtered_and_transformed_rows_are_as_in_a_full_extraction(extractor, server, fields, change):
    server.respond = change_shipments(change)
    extract_both_ways(extractor.with_options(schema=extend_schema(**fields)), TABLE)


@pytest.mark.parametrize("request_index", [0, 1], ids=["sample", "spot check"])
def test_an_error_of_the_model_is_not_learned(extractor, server, request_index):
    def swap_dates(shipments):
        shipments[1] |= {"sent": shipments[1]["arrived"], "arrived": shipments[1]["sent"]}
        return {"items": shipments}

    server.script(*[server.respond] * request_index, create_responder(swap_dates))
    assert extract_both_ways(extractor, TABLE).usage.mapped_rows > 50


@pytest.mark.heavy
def test_one_repeated_difference_gives_a_warning_and_keeps_the_mapping(extractor, server):
    server.respond = change_shipments(
        lambda item: item | {"firm": item["firm"].replace(ROWS[-1]["Firm"], "Acme")}
    )
    result = extractor.invoke(TABLE)
    assert result.data == extractor.with_options(infer_table_mapping=False).invoke(TABLE).data
    assert result.usage.mapped_rows > 40 and "twice gave other values" in result.warnings[""]


@pytest.mark.heavy
def test_a_row_that_is_omitted_twice_makes_the_model_read_all_rows(extractor, server):
    server.respond = change_shipments(lambda item: None if item["firm"] == ROWS[-1]["Firm"] else item)
    usage = extract_both_ways(extractor, TABLE).usage
    assert usage.mapped_rows == 0 and "differ from the mapping" in usage.unmapped_reason


def test_a_failed_sample_loses_no_row(extractor, server):
    server.script(error(400))
    assert extract_both_ways(extractor, TABLE).complete


def test_a_fatal_error_in_the_sample_stops_the_extraction(extractor, server):
    server.respond = error(401)
    with pytest.raises(ModelError) as raised:
        extractor.invoke(TABLE)
    assert len(server.requests) == 1 and not raised.value.partial.complete


class Line(BaseModel):
    firm: Annotated[str, Verbatim]
    amount: float


class Manifest(BaseModel):
    region: str
    lines: list[Line]


def group_by_region(shipments):
    manifests = {}
    for item in shipments:
        manifest = manifests.setdefault(item["region"], {"region": item["region"], "lines": []})
        manifest["lines"].append({"firm": item["firm"], "amount": item["amount"]})
    return list(manifests.values())


def test_rows_join_the_record_that_has_their_list(extractor, server):
    server.respond = create_responder(lambda shipments: group_by_region(shipments)[0])
    result = extract_both_ways(extractor.with_options(schema=Manifest), f"Region North\n\n{TABLE}")
    assert result.usage.mapped_rows > 50


@pytest.mark.heavy
def test_rows_join_the_parent_of_their_section(extractor, server):
    server.respond = create_responder(lambda shipments: {"items": group_by_region(shipments)})
    rows = insert_irregularities(create_rows(120), {0: "group row", 20: "subtotal", 40: "group row"})
    text = f"{format_table(rows)}\nRegion South\n\n{format_table(create_rows(50, seed=1))}"
    result = extract_both_ways(extractor.with_options(schema=list[Manifest]), text)
    assert [len(manifest.lines) for manifest in result.data] == [40, 80, 50]
    assert result.usage.mapped_rows > 100


def test_a_sum_over_the_rows_makes_the_model_read_them_all(extractor, server):
    schema = create_model("Manifest", __base__=Manifest, total=(float, ...))
    server.respond = create_responder(
        lambda items: group_by_region(items)[0] | {"total": sum(float(item["amount"]) for item in items)}
    )
    result = extract_both_ways(extractor.with_options(schema=schema), f"Region North\n\n{TABLE}")
    assert result.usage.mapped_rows == 0


def test_a_flag_about_the_rows_makes_the_model_read_them_all(extractor, server):
    schema = create_model("Manifest", __base__=Manifest, has_bank=(bool, ...))
    server.respond = create_responder(
        lambda items: group_by_region(items)[0] | {"has_bank": any(item["firm"] == FIRM for item in items)}
    )
    assert extractor.with_options(schema=schema).invoke(f"Region North\n\n{TABLE}").data.has_bank


def test_identity_cited_and_checks_apply_to_mapped_records(extractor, server):
    schema = extend_schema(firm=(Annotated[str, Identity], ...), is_done=(Annotated[bool, Cited], ...))
    server.respond = change_shipments(
        lambda item: item | {"is_done_quote": "Delivered" if item["is_done"] else "In transit"}
    )
    extractor = extractor.with_options(schema=schema, checks=[lambda data: {"": f"{len(data)} records"}])
    result = extractor.invoke(format_table([*ROWS, ROWS[30]]))
    assert result.usage.mapped_rows > 50 and result.warnings == {"": "80 records"}
    quotes = [result.evidence[f"/{index}/is_done"].text for index in range(80)]
    assert quotes == [row["Status"] for row in ROWS]


@pytest.mark.heavy
def test_the_verifier_infers_its_own_mapping(extractor, server):
    respond, respond_wrongly = server.respond, change_shipments(lambda item: item | {"sent": item["arrived"]})
    server.respond = lambda request: (respond_wrongly if request["model"] == "second" else respond)(request)
    result = extractor.with_options(verifier=server.llm("second")).invoke(TABLE)
    assert result.warnings.keys() == {f"/{index}/sent" for index in range(80)}
    assert result.usage.mapped_rows + result.usage.model_rows == 80


def test_every_interface_gives_the_same_result(extractor):
    result = extractor.invoke(TABLE)
    assert asyncio.run(extractor.ainvoke(TABLE)) == result == list(extractor.stream(TABLE))[-1]
    assert list(extractor.iter_records(TABLE)) == result.data


def test_a_short_table_takes_the_usual_request(extractor, server):
    usage = extract_both_ways(extractor, format_table(ROWS[:20])).usage
    assert server.requests[0] == server.requests[1] and (usage.mapped_rows, usage.model_rows) == (0, 20)


def test_the_embedded_model_gives_the_sample(engine):
    class Parcel(BaseModel):
        firm: str
        state: Literal["done", "open"]

    def generate_deltas(turns, *args, **options):
        shipments = read_shipments("\n".join(re.findall(r"\| .* \|", turns[-1][1])))
        engine.replies.append(json.dumps({"items": [Parcel(**item).model_dump() for item in shipments]}))
        return type(engine).generate_deltas(engine, turns, *args, **options)

    engine.generate_deltas = generate_deltas
    result = Extractor(list[Parcel], infer_table_mapping=True).invoke(TABLE)
    assert result.data == [Parcel(**item) for item in read_shipments(TABLE)]
    assert result.usage.mapped_rows > 50


@pytest.mark.heavy
def test_work_grows_linearly_with_rows_and_sections(extractor):
    def count_work(row_count):
        names = dict.fromkeys(range(0, row_count, 50), "group row")
        text = format_table(insert_irregularities(create_rows(row_count), names))
        return count_calls(lambda: extractor.with_options(max_concurrency=1).invoke(text))

    count_work(100)  # imports
    assert count_work(800) < 4.4 * count_work(200)
