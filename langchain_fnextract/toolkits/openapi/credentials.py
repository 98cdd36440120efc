"""The headers, cookies and query parameters that are added to every request, and that no argument may set."""

import base64
import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, unquote, urlsplit

from ...errors import ToolError, truncate_repr
from ..redaction import Redactor
from .spec import Spec, as_dict

_RESERVED_HEADERS = (
    "accept accept-encoding authorization connection content-length content-type cookie host "
    "proxy-authorization transfer-encoding x-http-method x-http-method-override x-method-override"
)
_SECRET_NAME = re.compile(r"auth|key|token|secret|cookie|session|pass|signature|credential|jwt", re.I)
_PUBLIC_NAME = re.compile(r"accept.*|content-.*|user-agent|.*version", re.I)
_OPAQUE_VALUE = re.compile(r"(?=.*[0-9])\S{16,}")


class Credentials:
    """The application's credentials, including the user name, password and query of `url`."""

    def __init__(
        self,
        *,
        url: str | None = None,
        headers: Mapping[str, str] | None = None,
        params: Mapping[str, str] | None = None,
        token: str | None = None,
        basic: tuple[str, str] | None = None,
    ) -> None:
        url_parts = urlsplit(url or "")
        self.headers: dict[str, str] = {}
        self.cookies: dict[str, str] = {}
        self.token: str | None = None
        self.params = dict(parse_qsl(url_parts.query)) | {k: str(v) for k, v in (params or {}).items()}
        self._reserved = {("header", name) for name in _RESERVED_HEADERS.split()} | {("query", "_method")}
        self._api_key_names: set[str] = set()
        for name, value in (headers or {}).items():
            self._set_header(name, value)
        if url_parts.username and not basic:
            basic = (unquote(url_parts.username), unquote(url_parts.password or ""))
        self._set_authorization(token, basic)
        self._register_secrets()

    def add_api_keys(self, spec: Spec, api_key: str | Mapping[str, str] | None) -> None:
        """Reserve the parameter of each `apiKey` security scheme, and set those that `api_key` provides."""
        schemes = _find_api_key_schemes(spec)
        self._reserved |= {(location, name.lower()) for location, name in schemes.values()}
        self._api_key_names = {name.lower() for _, name in schemes.values()}
        for scheme_name, raw_key in _match_keys_to_schemes(api_key, schemes).items():
            location, name = schemes[scheme_name]
            key = _validate_secret(raw_key, "api_key")
            if location == "header":
                self._set_header(name, key)
            elif location == "cookie":
                self.cookies[name] = key
            else:
                self.params[name] = key
        self._register_secrets()

    def is_reserved(self, location: str, name: str) -> bool:
        return (location, name.lower()) in self._reserved

    def _set_authorization(self, token: str | None, basic: tuple[str, str] | None) -> None:
        if [token is not None, basic is not None, "authorization" in self.headers].count(True) > 1:
            raise ToolError("token, basic and an Authorization header conflict. Pass only one of them.")
        if token is not None:
            self.token = _validate_secret(token, "token").removeprefix("Bearer ")
            self._set_header("authorization", f"Bearer {self.token}")
        if basic is not None:
            if not isinstance(basic, tuple | list) or len(basic) != 2:
                raise ToolError("basic must be a (user, password) pair.")
            self._set_header("authorization", "Basic " + base64.b64encode(":".join(basic).encode()).decode())

    def _set_header(self, name: str, value: object) -> None:
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise ToolError("A key of headers is not a valid header name. Pass {'Name': 'value'}.")
        text = str(value).strip()  # A key that was read from a file ends in a newline.
        if value is None or not (text.isascii() and text.isprintable()):
            raise ToolError(f"The value of the header {name} must be one line of printable ASCII.")
        if name.lower() == "cookie":
            pairs = (cookie.partition("=") for cookie in text.split(";"))
            self.cookies |= {key.strip(): cookie_value for key, _, cookie_value in pairs if key}
        else:
            self.headers[name.lower()] = text

    def _register_secrets(self) -> None:
        """Reserve the name of every configured value, and rebuild the redactors."""
        secrets: list[str] = []
        possible_secrets: list[str] = []
        for location, values in {
            "header": self.headers,
            "query": self.params,
            "cookie": self.cookies,
        }.items():
            for name, value in values.items():
                self._reserved.add((location, name.lower()))
                if location == "cookie" or name.lower() in self._api_key_names or _SECRET_NAME.search(name):
                    secrets += _expand_secret(value)
                elif not _PUBLIC_NAME.fullmatch(name):
                    (secrets if _OPAQUE_VALUE.fullmatch(value) else possible_secrets).append(value)
        # Masking a value such as a tenant name would corrupt results, but is harmless in an error.
        self.result_redactor = Redactor(secrets)
        self.error_redactor = Redactor(secrets + possible_secrets)


def _validate_secret(secret: object, option_name: str) -> str:
    if not isinstance(secret, str) or not secret.strip():
        raise ToolError(f"{option_name} must be a non-empty string. Pass the secret, or omit the option.")
    return secret.strip()


def _find_api_key_schemes(spec: Spec) -> dict[str, tuple[str, str]]:
    """Return the location and parameter name of each `apiKey` security scheme, by scheme name."""
    declared_schemes = as_dict(spec.root.get("components")).get("securitySchemes")
    schemes = {}
    for name, raw in as_dict(declared_schemes or spec.root.get("securityDefinitions")).items():
        scheme = spec.resolve_object(raw)
        if scheme.get("type") == "apiKey" and scheme.get("name"):
            schemes[name] = (str(scheme.get("in")), str(scheme["name"]))
    return schemes


def _match_keys_to_schemes(
    api_key: str | Mapping[str, str] | None, schemes: dict[str, tuple[str, str]]
) -> Mapping[str, str]:
    if api_key is None:
        return {}
    if not schemes:
        raise ToolError("The spec declares no API key. Replace api_key with headers, params or token.")
    if isinstance(api_key, Mapping):
        if set(api_key) <= set(schemes):
            return api_key
    elif len(set(schemes.values())) == 1:
        return {next(iter(schemes)): api_key}
    names = truncate_repr(list(schemes), 200)
    raise ToolError(f"The spec's API keys are {names}. Pass api_key={{name: key}}.")


def _expand_secret(value: str) -> list[str]:
    """Return what a server may echo of `value`: itself, the token alone, or a decoded Basic password."""
    scheme, _, token = value.partition(" ")
    if scheme.lower() != "basic":
        return [value, token]
    try:
        user, _, password = base64.b64decode(token).decode().partition(":")
    except ValueError:
        return [value, token]
    return [value, token, password or user]
