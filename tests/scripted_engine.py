"""An embedded engine whose replies are scripted. llguidance checks each against the request's grammar."""

import math
import re

import llguidance

from langchain_fnextract.local.engine import Delta
from langchain_fnextract.local.yes_no import YES_NO_OPTIONS

_DEFAULT_LOG_ODDS = 5.0
_TOKENIZER = llguidance.LLTokenizer("byte")
_TOKEN_PATTERN = re.compile(r"«(.*?)\|([\d.]+)\|(.*?)»|.", re.DOTALL)


def grammar_accepts(grammar, text):
    """Return whether `text` is a complete match of the Lark `grammar`."""
    matcher = llguidance.LLMatcher(_TOKENIZER, grammar, log_level=0)
    assert not matcher.is_error(), matcher.get_error()
    return matcher.consume_tokens(list(text.encode())) and matcher.is_accepting()


def build_truncated_reply(text):
    """Return a scripted reply that reaches `max_tokens` after `text`."""
    return Delta(text, "length")


def _build_token(text, probability, alternative):
    token = {"token": text, "logprob": math.log(probability)}
    top_logprobs = [token]
    if probability < 1:
        top_logprobs.append({"token": alternative, "logprob": math.log(1 - probability)})
    return {**token, "top_logprobs": top_logprobs}


class ScriptedEngine:
    """A fake `Engine` that returns `replies` in order, and records each request's prompt and grammar.

    A reply is a string, a `Delta`, or the log-odds of "Yes" as a float. A yes-or-no question that has no
    scripted float gets "Yes". In a string, «token|probability|alternative» is a low-confidence token.
    """

    def __init__(self):
        self.replies, self.prompts, self.grammars = [], [], []

    def accepts(self, reply):
        """Return whether the last request's grammar allows `reply`."""
        return grammar_accepts(self.grammars[-1], reply)

    def generate_deltas(self, turns, grammar, cancelled, **_):
        self.prompts.append(turns)
        self.grammars.append(grammar)
        is_question = grammar == YES_NO_OPTIONS["grammar"]
        has_answer = bool(self.replies) and isinstance(self.replies[0], float)
        reply = _DEFAULT_LOG_ODDS if is_question and not has_answer else self.replies.pop(0)
        if isinstance(reply, Delta):
            yield reply
            return
        if isinstance(reply, float):
            tokens = [_build_token("Yes", 1 / (1 + math.exp(-reply)), "No")]
        else:
            if grammar and not grammar_accepts(grammar, reply) and grammar_accepts(grammar, reply + "\n"):
                reply += "\n"  # the plan grammar requires a final newline
            matches = _TOKEN_PATTERN.finditer(reply)
            tokens = [_build_token(match[1] or match[0], float(match[2] or 1), match[3]) for match in matches]
        text = "".join(token["token"] for token in tokens)
        assert not grammar or self.accepts(text), text
        yield Delta(text, "stop", 1, 1, tokens)
