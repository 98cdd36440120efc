from langchain_fnextract import locate
from langchain_fnextract.alignment import find_mentions


def assert_mentions(marked_text, value):
    """Assert that the mentions of `value` are those between ⟦ and ⟧, and that `locate` returns one."""
    text = actual = marked_text.replace("⟦", "").replace("⟧", "")
    spans = find_mentions(text, value)
    for start, end, _ in reversed(spans):
        actual = f"{actual[:start]}⟦{actual[start:end]}⟧{actual[end:]}"
    assert actual == marked_text, f"{value!r}: expected {marked_text!r}, got {actual!r}"
    (evidence,) = locate(text, [value])
    if spans:
        assert (evidence.start, evidence.end, evidence.exact) in spans
    else:
        assert evidence is None
