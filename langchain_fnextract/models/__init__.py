"""Model selection, the model profile, the request path and the drivers."""

from ..local import ChatLocal
from .choice import resolve_model
from .drivers import Driver, Effect, Steps, count_usage
from .profile import ModelProfile
from .request import ReplyStore, Request, ResponseFormat
from .requester import Requester
from .usage import Usage

__all__ = [
    "ChatLocal",
    "Driver",
    "Effect",
    "ModelProfile",
    "ReplyStore",
    "Request",
    "Requester",
    "ResponseFormat",
    "Steps",
    "Usage",
    "count_usage",
    "resolve_model",
]
