"""Making sure that all who share a database can read what the others encrypt."""

import socket

from sqlalchemy import select, update

from tradewind.model.errors import UserError
from tradewind.store.database import Db, Store
from tradewind.store.tables import site


def check(store: Store) -> None:
    """A process that has the site's key and puts another before it makes that one the site's."""
    with store.read() as db:
        proof, origin = db.execute(select(site.c.key_proof, site.c.key_origin)).one()
    match store.cipher.position(proof) if proof else 1:
        case None:
            raise UserError(
                f"This process has another encryption key than the database, whose key is {origin}. Give every "
                "Tradewind process that key in [core] fernet_key (TRADEWIND__CORE__FERNET_KEY); to change keys, list "
                "the new one, a comma and the old one. If the key is lost, run `tradewind db accept-key`."
            )
        case position if position:
            with store.write() as db:
                accept(db)


def accept(db: Db) -> None:
    """Make this process's key the site's."""
    cipher = db.store.cipher
    origin = f"{cipher.origin} on {socket.gethostname()}"
    db.execute(update(site).values(key_proof=cipher.seal(b""), key_origin=origin))
