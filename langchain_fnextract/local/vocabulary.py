"""Write a Hugging Face tokenizer and its chat template as GGUF metadata."""

import json
import re
from pathlib import Path
from typing import Any

import gguf

# SmolLM3's own template reasons by default, and inserts today's date, which invalidates the prefix cache.
_SMOLLM3_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\\n' }}"
    "{% if message.role == 'assistant' %}{{ '<think>\\n\\n</think>\\n' }}{% endif %}"
    "{{ message.content + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n<think>\\n\\n</think>\\n' }}{% endif %}"
)
_BYTE_TOKEN = re.compile(r"<0x[0-9A-F]{2}>")


def write_vocabulary(writer: gguf.GGUFWriter, directory: Path, config: dict[str, Any]) -> None:
    """Add the tokens, merges, special tokens and chat template of the model in `directory`."""
    tokenizer = json.loads((directory / "tokenizer.json").read_bytes())
    if tokenizer["model"]["type"] != "BPE":
        raise ValueError(f"its tokenizer type is {tokenizer['model']['type']!r}, not 'BPE'")
    is_sentencepiece = bool(tokenizer["model"].get("byte_fallback"))

    tokens = [f"[PAD{token_id}]" for token_id in range(config["vocab_size"])]
    token_types = [gguf.TokenType.UNUSED] * len(tokens)
    for token, token_id in tokenizer["model"]["vocab"].items():
        is_byte = is_sentencepiece and _BYTE_TOKEN.fullmatch(token)
        tokens[token_id] = token
        token_types[token_id] = gguf.TokenType.BYTE if is_byte else gguf.TokenType.NORMAL
    for entry in tokenizer["added_tokens"]:
        tokens[entry["id"]] = entry["content"]
        token_types[entry["id"]] = gguf.TokenType.CONTROL if entry["special"] else gguf.TokenType.USER_DEFINED
    writer.add_token_list(tokens)
    writer.add_token_types(token_types)

    if is_sentencepiece:
        writer.add_tokenizer_model("llama")
        writer.add_add_space_prefix(False)  # with it, llama.cpp's grammars lose each token's leading space
        # Token ids are in merge order, so a lower id gets a higher score.
        writer.add_token_scores([-float(token_id) for token_id in range(len(tokens))])
    else:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(_identify_pre_tokenizer(tokenizer))

    special_vocab = gguf.SpecialVocab(directory, load_merges=not is_sentencepiece, n_vocab=len(tokens))
    special_vocab.add_special_token.setdefault("bos", is_sentencepiece)
    if "eos" in special_vocab.special_token_ids:
        # A grammar ends only on the end-of-turn token, which llama.cpp would otherwise guess.
        special_vocab.special_token_ids["eot"] = special_vocab.special_token_ids["eos"]
    if config["model_type"] == "smollm3":
        special_vocab.chat_template = _SMOLLM3_TEMPLATE
    special_vocab.add_to_gguf(writer, quiet=True)


def _identify_pre_tokenizer(tokenizer: dict[str, Any]) -> str:
    """Return llama.cpp's name for the rule that splits text before byte-pair encoding."""
    root = tokenizer["pre_tokenizer"]
    steps = root.get("pretokenizers", [root])
    step_types = [step["type"] for step in steps]
    if step_types == ["ByteLevel"]:
        return "gpt-2"
    if step_types == ["Digits", "ByteLevel"]:
        return "smollm"
    if step_types == ["Split", "ByteLevel"] and r"\p{N}{1,3}" in steps[0]["pattern"].get("Regex", ""):
        return "llama-bpe" if tokenizer["model"].get("ignore_merges") else "smaug-bpe"
    raise ValueError(f"its pre-tokenizer, {' + '.join(step_types)}, is not SmolLM's or Llama's")
