"""One workload through one Python interface, in a process of its own: see `interfaces`.

It runs the workload twice, and prints the second run's duration and its number of records or calls.
"""

import asyncio
import json
import runpy
import sys
import time
from pathlib import Path


def build_extractor(job):
    from langchain_fnextract import Extractor

    return Extractor(job["schema"], "openai:scripted")


def build_caller(job):
    import langchain_fnextract as fx

    if "tools" in job:
        tools = load_functions(job)
    elif "openapi" in job:
        tools = [fx.OpenAPIToolkit.from_spec(Path(job["openapi"]), base_url=job["api_url"])]
    elif "sql" in job:
        tools = [fx.SQLToolkit.from_url(job["sql"])]
    else:
        tools = [fx.WebSearch(api_key="unused", base_url=job["search"])]
    return fx.Caller(tools, "openai:scripted")


def load_functions(job):
    return [value for name, value in runpy.run_path(job["tools"]).items() if not name.startswith("_")]


def load_inputs(job):
    path = Path(job["input"])
    if path.suffix == ".jsonl":
        return [json.loads(line)["text"] for line in path.read_text("utf-8").splitlines()]
    return [path.read_text("utf-8") if path.suffix == ".txt" else path]


def prepare_fnextract(job, *, is_async):
    if "ask" in job:
        runnable, inputs = build_caller(job), [job["ask"]]
    else:
        runnable, inputs = build_extractor(job), load_inputs(job)
    loop = asyncio.new_event_loop()

    def run_workload():
        results = loop.run_until_complete(runnable.abatch(inputs)) if is_async else runnable.batch(inputs)
        if "ask" in job:
            return sum(call.status == "done" for call in results[0].calls)
        if "page" in job:
            results[0].to_html()
        return sum(len(result.data) for result in results)

    return run_workload


def create_chat_model():
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model="scripted")


def prepare_structured_output(job):
    schema = {"title": "Orders", "type": "object", "properties": {"items": job["schema"]}}
    chain, texts = (
        create_chat_model().with_structured_output(schema, method="function_calling"),
        load_inputs(job),
    )
    return lambda: sum(len(reply["items"]) for reply in chain.batch(texts, {"max_concurrency": 8}))


def prepare_agent(job):
    from langchain import agents

    agent = agents.create_agent(create_chat_model(), load_functions(job))
    return lambda: sum(
        message.type == "tool" for message in agent.invoke({"messages": [job["ask"]]})["messages"]
    )


def prepare_langextract(job):
    import langextract as lx

    text = "Order R0A: Ada Byron asked for 2 crates."
    order = lx.data.Extraction("order", "R0A", attributes={"name": "Ada Byron", "count": "2"})
    examples = [lx.data.ExampleData(text, [order])]
    config = lx.factory.ModelConfig("scripted", "openai", {"base_url": job["url"], "api_key": "none"})
    options = {
        "model": lx.factory.create_model(config, examples=examples, use_schema_constraints=True),
        "max_char_buffer": 8000,
        "prompt_validation_level": lx.prompt_validation.PromptValidationLevel.OFF,
        "show_progress": False,
    }
    texts = load_inputs(job)

    def run_workload():
        documents = [lx.data.Document(text) for text in texts]
        annotated_documents = list(lx.extract(documents, "Extract each order.", examples, **options))
        if "page" in job:
            lx.visualize(annotated_documents[0])
        return sum(len(document.extractions) for document in annotated_documents)

    return run_workload


INTERFACES = {
    "sync": lambda job: prepare_fnextract(job, is_async=False),
    "async": lambda job: prepare_fnextract(job, is_async=True),
    "with_structured_output": prepare_structured_output,
    "create_agent": prepare_agent,
    "LangExtract": prepare_langextract,
}

if __name__ == "__main__":
    run_workload = INTERFACES[sys.argv[1]](json.loads(sys.argv[2]))
    run_workload()
    first_end_time, start_time = time.time(), time.perf_counter()
    count = run_workload()
    print(
        json.dumps(
            {
                "first_end_time": first_end_time,
                "warm_seconds": time.perf_counter() - start_time,
                "count": count,
            }
        )
    )
