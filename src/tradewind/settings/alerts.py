"""Reading `[alerts] urls`: Apprise URLs, each after the tags and owners that it is kept for, if any."""

import re
from hashlib import sha256
from typing import NamedTuple

from tradewind.settings.conf import bare
from tradewind.settings.errors import AirflowConfigException

_WORD = re.compile(r"""(tag|owner): ?("[^"]+"|'[^']+'|[^\s,]+)|([^\s,](?:(?!,\w+://)\S)*)""", re.IGNORECASE)


class Route(NamedTuple):
    number: int
    url: str
    labels: frozenset[str]  # such as `tag:finance`, case-folded. With none, it hears of every DAG

    @property
    def id(self) -> str:
        return sha256(self.url.encode()).hexdigest()

    def __str__(self) -> str:
        """The rest of a URL is a secret."""
        return f"URL {self.number} of [alerts] urls ({self.url.partition('://')[0]}://)"


def parse_routes(text: str) -> list[Route]:
    routes: list[Route] = []
    labels: set[str] = set()
    for kind, name, word in _WORD.findall(" ".join(map(bare, text.splitlines()))):
        if kind:
            labels.add(kind.lower() + ":" + name.strip("\"'").casefold())
        elif re.match(r"[\w+]+://", url := word.strip("\"',")):
            routes.append(Route(len(routes) + 1, url, frozenset(labels)))
            labels = set()
        else:
            raise AirflowConfigException(
                f"[alerts] urls has a word, where URL {len(routes) + 1} should be, that is not tag:NAME, owner:NAME or "
                'a URL like slack://TOKEN. Write a name that has spaces as owner:"Data Team".'
            )
    if labels:
        raise AirflowConfigException(
            f"[alerts] urls has no URL after {min(labels)}. Put tags and owners before theirs."
        )
    return routes
