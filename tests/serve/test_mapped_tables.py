import pytest

from langchain_fnextract import Extractor
from tests.extraction.shipments import Shipment, create_responder, create_rows, format_table


@pytest.mark.heavy
def test_a_served_extractor_maps_a_long_table(server, llm, serve_runnables):
    server.respond = create_responder()
    extractor = Extractor(list[Shipment], llm, infer_table_mapping=True)
    text = format_table(create_rows(80))
    client = serve_runnables({"shipments": extractor})
    output = client.post("/shipments/invoke", json={"input": {"text": text}}).json()["output"]
    result = extractor.invoke(text)
    assert output["data"] == result.json_data
    assert output["usage"]["mapped_rows"] == result.usage.mapped_rows > 50
