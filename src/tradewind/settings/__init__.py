"""The site's settings, from its configuration files and the environment."""

from functools import cache

from tradewind.settings.errors import AirflowConfigException
from tradewind.settings.site import Settings

__all__ = ["AirflowConfigException", "Settings", "current"]


@cache
def current() -> Settings:
    return Settings.load()
