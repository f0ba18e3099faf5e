"""A real `tradewind webserver` for a site, and clients of it."""

import re
from functools import cache

import httpx

from tests.site import PATIENCE
from tradewind.service import users

PASSWORD = "correct horse"


@cache
def password_hash():
    return users.hash_password(PASSWORD)


def address(site, process, known=0):
    """Where a process that was just started says that it listens. `known` addresses were printed before it."""

    def printed():
        assert process.poll() is None, site.output()
        return re.findall(r'Listening on ([^\s"]+)', site.output())[known:]

    return site.wait(printed)[0]


class Server(httpx.Client):
    """The server of `site`, and a client that is logged in to it as the Admin `admin`."""

    def __init__(self, site, *arguments, **options):
        self.site = site
        self.client = self
        self._options = {"timeout": PATIENCE, "trust_env": False, **options}
        self._others = []
        known = site.output().count("Listening on")
        if not known:
            self.add_user("admin", "Admin")
        self.process = site.spawn("webserver", "-p", 0, *arguments)
        self.url = address(site, self.process, known)
        super().__init__(base_url=self.url, auth=("admin", PASSWORD), **self._options)

    def __exit__(self, *error):
        for client in self._others:
            client.close()
        super().__exit__(*error)

    def add_user(self, username, *roles):
        return self.site.do(users.create, username, roles=roles, password_hash=password_hash())

    def visitor(self, **options):
        """A client that is not logged in, unless `options` say so."""
        self._others.append(httpx.Client(**{"base_url": self.url, **self._options, **options}))
        return self._others[-1]

    def as_user(self, username, *roles):
        """A client for a new user."""
        self.add_user(username, *roles)
        return self.visitor(auth=(username, PASSWORD))
