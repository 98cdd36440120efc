import subprocess
import sys

import langchain_fnextract

PUBLIC_NAMES = """
    Extractor extract create_extraction_chain extraction_prompt examples_to_messages locate read_document
    Verbatim Cited Identity Extraction Evidence Problem Usage Job read_results to_pandas
    Caller Outcome Call as_tool to_openai_tool to_openai_function parse_calls CallParser
    OpenAPIToolkit SQLToolkit WebSearch ChatLocal
    FnExtractError SchemaError DocumentError IncompleteExtractionError ToolError MissingExtraError ModelError
    ContextOverflowError ReplyError TruncatedError RefusalError UnknownToolError InvalidArgumentsError
"""


def test_package_exports_the_public_names():
    assert sorted(langchain_fnextract.__all__) == sorted(PUBLIC_NAMES.split())
    assert all(getattr(langchain_fnextract, name) for name in langchain_fnextract.__all__)


def test_cli_import_loads_no_slow_modules():
    slow_modules = {"langchain_core", "pydantic", "rich"}
    program = f"import sys, langchain_fnextract.cli; print({slow_modules} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
