"""HTTP, through Requests."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from tradewind.integrations.clients import extras_of, is_on
from tradewind.integrations.keepalive import socket_options
from tradewind.integrations.waiting import RemoteSensor, note_not_deferred
from tradewind.sdk.arguments import as_list, not_supported, refuse_unknown
from tradewind.sdk.callables import determine_kwargs
from tradewind.sdk.exceptions import AirflowException
from tradewind.sdk.hook import BaseHook
from tradewind.sdk.operator import BaseOperator

CLIENT_LIBRARIES = ("requests",)
_SESSION_OPTIONS = ("stream", "cert", "proxies", "verify", "max_redirects", "trust_env")
_OPTIONS = (*_SESSION_OPTIONS, "timeout", "allow_redirects", "check_response")
_SPELLINGS = {"proxy": "proxies", "verify_ssl": "verify"}
_LOGGED_BODY = 2000

Options = Mapping[str, Any] | None


class HttpStatusError(AirflowException):
    """Its text starts with the status code, which DAG files test for."""


def _options(given: Options) -> dict[str, Any]:
    """Under Requests' names and in its types: those from a connection's URI are all text."""
    options = {_SPELLINGS.get(name, name): value for name, value in (given or {}).items()}
    for name, value in options.items():
        if name in _OPTIONS and isinstance(value, str):
            if name in ("timeout", "max_redirects"):
                options[name] = float(value)
            elif value.lower() in ("true", "false", "1", "0"):
                options[name] = is_on(value)
    return options


class HttpHook(BaseHook):
    """The connection's extra holds options such as `timeout` and `verify`. The rest of it is sent as headers."""

    conn_name_attr = "http_conn_id"
    default_conn_name = "http_default"
    conn_type = "http"
    hook_name = "HTTP"

    def __init__(
        self,
        method: str = "POST",
        http_conn_id: str | None = default_conn_name,
        auth_type: Any = None,
        tcp_keep_alive: bool = True,
        tcp_keep_alive_idle: int = 120,
        tcp_keep_alive_count: int = 20,
        tcp_keep_alive_interval: int = 30,
        adapter: Any = None,
    ) -> None:
        super().__init__()
        self.method = method.upper()
        self.http_conn_id = http_conn_id
        self.auth_type = auth_type
        self.adapter = adapter
        self.base_url = ""
        self.merged_extra: dict[str, Any] = {}
        probes = {"idle": tcp_keep_alive_idle, "count": tcp_keep_alive_count, "interval": tcp_keep_alive_interval}
        self._probes = probes if tcp_keep_alive else {}

    def get_conn(self, headers: Options = None, extra_options: Options = None) -> Any:
        """A `requests.Session`. Making it also sets `base_url`."""
        import requests

        session, options = requests.Session(), _options(extra_options)
        if unknown := options.keys() - _OPTIONS:
            refuse_unknown("extra_options", unknown, _OPTIONS)
        if self.http_conn_id:
            to = self.get_connection(self.http_conn_id)
            self.base_url = _base_url(to)
            if to.login:
                session.auth = (self.auth_type or requests.auth.HTTPBasicAuth)(to.login, to.password or "")
            elif self.auth_type:
                session.auth = self.auth_type()
            extra = _options(extras_of(to))
            if is_on(extra.pop("srv_lookup", None)):
                not_supported(f"srv_lookup (connection {to.conn_id!r})", "Run: tradewind providers install http")
            options = {name: extra.pop(name) for name in _OPTIONS if name in extra} | options
            session.headers.update({name: str(value) for name, value in extra.items()})
        session.headers.update(headers or {})
        for name in options.keys() & _SESSION_OPTIONS:
            setattr(session, name, options[name])
        for scheme in ("http://", "https://"):
            session.mount(scheme, self.adapter or self._keeping_alive(requests.adapters.HTTPAdapter()))
        self.merged_extra = options
        return session

    def _keeping_alive(self, adapter: Any) -> Any:
        if self._probes:
            adapter.poolmanager.connection_pool_kw["socket_options"] = socket_options(**self._probes)
        return adapter

    def url_from_endpoint(self, endpoint: str | None) -> str:
        if not self.base_url and self.http_conn_id:
            self.base_url = _base_url(self.get_connection(self.http_conn_id))
        if not (self.base_url and endpoint):
            return self.base_url or endpoint or ""
        return f"{self.base_url.removesuffix('/')}/{endpoint.removeprefix('/')}"

    def run(
        self,
        endpoint: str | None = None,
        data: Any = None,
        headers: Options = None,
        extra_options: Options = None,
        **request_kwargs: Any,
    ) -> Any:
        """`data` is the query of a GET or a HEAD, and the body of any other request."""
        import requests

        session = self.get_conn(headers, extra_options) if extra_options else self.get_conn(headers)
        if data is not None:
            request_kwargs["params" if self.method in ("GET", "HEAD") else "data"] = data
        request = requests.Request(self.method, self.url_from_endpoint(endpoint), **request_kwargs)
        url = urlsplit(request.url)  # logged without its login, and its query, which often holds a key
        self.log.info("%s %s://%s%s", self.method, url.scheme, url.netloc.rpartition("@")[2], url.path)
        return self.run_and_check(session, session.prepare_request(request), self.merged_extra)

    def run_and_check(self, session: Any, prepped_request: Any, extra_options: Options) -> Any:
        options = _options(extra_options)
        given = [options.get(name) for name in ("stream", "verify", "cert")]
        response = session.send(
            prepped_request,
            timeout=options.get("timeout"),
            allow_redirects=options.get("allow_redirects", True),
            **session.merge_environment_settings(prepped_request.url, dict(options.get("proxies") or {}), *given),
        )
        if options.get("check_response", True):
            self.check_response(response)
        return response

    def check_response(self, response: Any) -> None:
        if not response.ok:
            self.log.warning("The server answered %s: %s", response.status_code, response.text[:_LOGGED_BODY])
            raise HttpStatusError(f"{response.status_code}:{response.reason}")

    def run_with_advanced_retry(self, _retry_args: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        """`run`, under a `tenacity.Retrying` with these arguments."""
        from tenacity import Retrying

        return Retrying(**_retry_args)(self.run, *args, **kwargs)

    def test_connection(self) -> tuple[bool, str]:
        try:
            response = HttpHook("GET", self.http_conn_id, self.auth_type).run(extra_options={"timeout": 30})
        except Exception as error:
            return False, str(error)
        return True, f"The server answered {response.status_code}."


def _base_url(connection: Any) -> str:
    """Empty for a connection with no host, whose tasks give whole URLs."""
    if not (host := connection.host):
        return ""
    scheme, path = ("https" if connection.conn_type == "https" else "http"), ""
    if (connection.schema or "").lower() in ("http", "https"):
        scheme = connection.schema
    elif connection.schema:  # it was the path of a URI
        path = f"/{connection.schema}"
    url = urlsplit(host if "://" in host else f"{scheme}://{host}")
    port = f":{connection.port}" if connection.port and not url.port else ""
    return url._replace(netloc=url.netloc + port, path=url.path + path).geturl()


def _called(function: Callable[..., Any], response: Any, context: Any) -> Any:
    return function(response, **determine_kwargs(function, [response], context))


class _HttpTask(BaseOperator):
    def __init__(
        self,
        *,
        method: str,
        endpoint: str | None = None,
        http_conn_id: str = HttpHook.default_conn_name,
        headers: Options = None,
        response_check: Callable[..., Any] | None = None,
        extra_options: Options = None,
        request_kwargs: Options = None,
        auth_type: Any = None,
        tcp_keep_alive: bool = True,
        tcp_keep_alive_idle: int = 120,
        tcp_keep_alive_count: int = 20,
        tcp_keep_alive_interval: int = 30,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.method, self.endpoint, self.http_conn_id = method, endpoint, http_conn_id
        self.headers = headers or {}
        self.response_check = response_check
        self.extra_options = extra_options or {}
        self.request_kwargs = request_kwargs or {}
        self.auth_type = auth_type
        self._keep_alive = (tcp_keep_alive, tcp_keep_alive_idle, tcp_keep_alive_count, tcp_keep_alive_interval)

    @property
    def hook(self) -> HttpHook:
        return HttpHook(self.method, self.http_conn_id, self.auth_type, *self._keep_alive)

    def _request(self, data: Any) -> dict[str, Any]:
        return {"endpoint": self.endpoint, "data": data, "headers": self.headers, "extra_options": self.extra_options}


class HttpOperator(_HttpTask):
    """Returns the response's text. With `pagination_function`, there is a list wherever there was one response."""

    template_fields: Sequence[str] = ("endpoint", "data", "headers", "http_conn_id")
    ui_color = "#f4a460"

    def __init__(
        self,
        *,
        method: str = "POST",
        data: Any = None,
        pagination_function: Callable[[Any], Options] | None = None,
        response_filter: Callable[..., Any] | None = None,
        log_response: bool = False,
        retry_args: Options = None,
        deferrable: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(method=method, **kwargs)
        self.data = data
        self.pagination_function = pagination_function
        self.response_filter = response_filter
        self.log_response = log_response
        self.retry_args = retry_args
        self.deferrable = deferrable

    def execute(self, context: Any) -> Any:
        note_not_deferred(self, self.deferrable)
        pages = [self._fetch({})]
        while self.pagination_function and (changes := self.pagination_function(pages[-1])):
            pages.append(self._fetch(changes))
        return self.process_response(context, pages if self.pagination_function else pages[0])

    def _fetch(self, changes: Mapping[str, Any]) -> Any:
        request = self._request(self.data) | {"request_kwargs": self.request_kwargs}
        if unknown := changes.keys() - request.keys():
            refuse_unknown("The next page", unknown, request)
        request = _merged(request, {name: value for name, value in changes.items() if value})
        request |= request.pop("request_kwargs")
        if self.retry_args:
            return self.hook.run_with_advanced_retry(self.retry_args, **request)
        return self.hook.run(**request)

    def process_response(self, context: Any, response: Any) -> Any:
        text = [page.text for page in response] if isinstance(response, list) else response.text
        if self.log_response:
            self.log.info("%s", text)
        if self.response_check and not _called(self.response_check, response, context):
            raise AirflowException("The response did not pass response_check. Set log_response=True to see it.")
        return _called(self.response_filter, response, context) if self.response_filter else text


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        return {**old, **{key: _merged(old.get(key), value) for key, value in new.items()}}
    return new


class HttpSensor(_HttpTask, RemoteSensor):
    """Waits while the status is 404, or `response_check` says no. Any other error fails it."""

    template_fields: Sequence[str] = ("endpoint", "request_params", "headers", "http_conn_id")

    def __init__(
        self,
        *,
        method: str = "GET",
        request_params: Any = None,
        response_error_codes_allowlist: Iterable[str | int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(method=method, **kwargs)
        self.request_params = request_params
        codes = [404] if response_error_codes_allowlist is None else response_error_codes_allowlist
        self.response_error_codes_allowlist = tuple(map(str, as_list(codes)))

    def poke(self, context: Any) -> Any:
        try:
            response = self.hook.run(**self._request(self.request_params), **self.request_kwargs)
        except HttpStatusError as error:
            if str(error).startswith(self.response_error_codes_allowlist):
                return False
            raise
        return _called(self.response_check, response, context) if self.response_check else True
