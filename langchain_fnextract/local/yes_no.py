"""Yes-or-no questions, which cost one output token and return log-odds."""

from langchain_core.messages import AIMessage

YES_NO_INSTRUCTION = "Answer Yes or No."
YES_NO_OPTIONS = {"grammar": 'start: "Yes" | "No"', "top_logprobs": 20, "max_tokens": 1}


def get_yes_log_odds(reply: AIMessage) -> float:
    """Return the log-odds of "Yes". An answer outside the top tokens counts as the least likely of them."""
    logprobs = reply.response_metadata.get("top_logprobs") or {"": 0.0}
    min_logprob = min(logprobs.values())
    return float(logprobs.get("Yes", min_logprob) - logprobs.get("No", min_logprob))
