"""Waiting for blobs in Azure Storage, through `azure-storage-blob`."""

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from tradewind.integrations.clients import extras_of, library
from tradewind.integrations.waiting import RemoteSensor
from tradewind.sdk.connection import Connection, InvalidConnection
from tradewind.sdk.hook import BaseHook
from tradewind.sdk.sensitive import mask_secret

CLIENT_LIBRARIES = ("azure.identity", "azure.storage.blob")


class WasbHook(BaseHook):
    conn_name_attr = "wasb_conn_id"
    default_conn_name = "wasb_default"
    conn_type = "wasb"
    hook_name = "Azure Blob Storage"

    def __init__(self, wasb_conn_id: str = default_conn_name, public_read: bool = False) -> None:
        super().__init__()
        self.conn_id, self.public_read = wasb_conn_id, public_read

    @cached_property
    def blob_service_client(self) -> Any:
        return self.get_conn()

    def get_conn(self) -> Any:
        """The extras are also the client's options, such as `retry_total`."""
        service = library("azure.storage.blob").BlobServiceClient
        logging.getLogger("azure.core.pipeline").setLevel(logging.WARNING)  # or every header of every poke is logged
        connection = self.get_connection(self.conn_id)
        extras = extras_of(connection)
        mask_secret(extras.get("account_key"))
        if text := extras.pop("connection_string", None):
            return service.from_connection_string(text.strip(), **extras)
        if "://" in extras.get("sas_token", ""):
            return service(extras.pop("sas_token"), **extras)
        return service(_account_url(connection), self._credential(connection, extras), **extras)

    def _credential(self, connection: Connection, extras: dict[str, Any]) -> Any:
        if tenant := extras.get("tenant_id"):
            options = extras.get("client_secret_auth_config", {})
            identity = library("azure.identity")
            return identity.ClientSecretCredential(tenant, connection.login, connection.password, **options)
        if self.public_read:
            return None
        keys = (
            extras.get("shared_access_key"),
            extras.get("sas_token"),
            connection.password,
            extras.get("account_key"),
        )
        if key := next(filter(None, keys), None):
            return key.strip()
        names = ("managed_identity_client_id", "workload_identity_tenant_id")
        return library("azure.identity").DefaultAzureCredential(
            **{name: extras[name] for name in extras.keys() & names}
        )

    def check_for_blob(self, container_name: str, blob_name: str, **options: Any) -> bool:
        return bool(self.blob_service_client.get_blob_client(container_name, blob_name).exists(**options))

    def check_for_prefix(self, container_name: str, prefix: str, **options: Any) -> bool:
        container = self.blob_service_client.get_container_client(container_name)
        # The first name settles it. The library goes on past empty pages, which the service may send before that.
        return next(container.walk_blobs(name_starts_with=prefix, **options), None) is not None

    def test_connection(self) -> tuple[bool, str]:
        self.blob_service_client.get_account_information()
        return True, f"Connected to the account {self.blob_service_client.account_name}."


def _account_url(connection: Connection) -> str:
    scheme, _, address = (connection.host or "").rpartition("://")
    if "." not in address and not address.startswith("localhost"):
        if not (account := address or connection.login):
            raise InvalidConnection(connection.conn_id, "give the account's name as its login, or its URL as its host")
        address = f"{account}.blob.core.windows.net"
    return f"{scheme or 'https'}://{address}"


class _ContainerSensor(RemoteSensor):
    def __init__(
        self,
        *,
        container_name: str,
        wasb_conn_id: str = WasbHook.default_conn_name,
        check_options: dict[str, Any] | None = None,
        public_read: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.container_name, self.check_options = container_name, check_options or {}
        self.wasb_conn_id, self.public_read = wasb_conn_id, public_read

    @cached_property
    def hook(self) -> WasbHook:
        return WasbHook(self.wasb_conn_id, self.public_read)


class WasbBlobSensor(_ContainerSensor):
    template_fields: Sequence[str] = ("container_name", "blob_name")

    def __init__(self, *, blob_name: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.blob_name = blob_name

    def poke(self, context: Any) -> bool:
        self.log.info("Looking for %s in the container %s.", self.blob_name, self.container_name)
        return self.hook.check_for_blob(self.container_name, self.blob_name, **self.check_options)


class WasbPrefixSensor(_ContainerSensor):
    template_fields: Sequence[str] = ("container_name", "prefix")

    def __init__(self, *, prefix: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.prefix = prefix

    def poke(self, context: Any) -> bool:
        self.log.info("Looking for names that begin with %s in the container %s.", self.prefix, self.container_name)
        return self.hook.check_for_prefix(self.container_name, self.prefix, **self.check_options)
