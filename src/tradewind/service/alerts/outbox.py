"""From an alert to a message. It is stored first, so it is sent at least once whatever stops meanwhile."""

import logging
import re
import sys
from collections import Counter
from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any, NamedTuple

from tradewind.model.errors import UserError
from tradewind.model.spec import DagSpec
from tradewind.settings.alerts import Route
from tradewind.store import alerts
from tradewind.store.alerts import Alert
from tradewind.store.database import Db, Store

log = logging.getLogger(__name__)

_SHOWN = 25  # alerts in one message. The rest are counted.
_TAKEN = 10_000
_TIMEOUT = 45  # seconds
_CLAIM = timedelta(seconds=_TIMEOUT + 15)
_LONGEST_PAUSE = timedelta(minutes=10)
_GIVE_UP = timedelta(days=7)
_TAIL = 20  # characters for the count of alerts that are not shown, and for what a service puts after a title

# Where a chat would take an error's text for a call to everyone in the channel.
_MENTION = re.compile(r"(?<=@)(?=(?:all|channel|everyone|here|room)\b)|(?<=<)(?=@|!(?:channel|everyone|here))", re.I)


class Trouble(NamedTuple):
    kind: str
    title: str
    detail: str
    page: str  # the path of the page that shows it
    about: Collection[DagSpec] | None  # None for the whole site, which every route hears of


def key_of(*names: object) -> str:
    return sha256(repr(names).encode()).hexdigest()


def post(db: Db, key: str, trouble: Trouble) -> None:
    settings, now = db.store.settings, datetime.now(UTC)
    labels = {f"tag:{tag}".casefold() for spec in trouble.about or () for tag in spec.tags}
    labels |= {f"owner:{owner}".casefold() for spec in trouble.about or () for owner in spec.owners}
    hearing = {each.id for each in settings.alert_routes if trouble.about is None or _hears(each, labels)}
    text = f"{trouble.detail}\n{settings.base_url}{trouble.page}"
    common: dict[str, Any] = {"key": key, "kind": trouble.kind, "title": trouble.title, "text": text}
    alerts.add(db, [Alert(destination=each, created_at=now, held_until=now, **common) for each in hearing])


def deliver(store: Store) -> None:
    """Send each destination what has gathered for it. Any number of processes may do this at once."""
    for route in {each.id: each for each in store.settings.alert_routes}.values():
        with store.read() as db:
            if not _ripe(db, route):
                continue
        with store.locked() as db:
            batch = _ripe(db, route)
            keys = [each.key for each in batch]
            alerts.change(db, route.id, keys, held_until=datetime.now(UTC) + _CLAIM)
        if not batch:
            continue
        fault = send(route, *_compose(batch, store.settings.base_url, _room(route)))
        now = datetime.now(UTC)
        with store.locked() as db:
            alerts.change(
                db, route.id, keys, sent=not fault, held_until=now + min(now - batch[0].created_at, _LONGEST_PAUSE)
            )
            dropped = alerts.drop_unsent(db, now - _GIVE_UP)
        if fault:
            log.warning("Cannot send alerts to %s, and will keep trying: %s", route, fault)
        if dropped:
            log.error("Gave up %d alerts that could not be sent for %d days.", dropped, _GIVE_UP.days)


def send(route: Route, title: str, body: str) -> str | None:
    """Returns what went wrong, if anything did."""
    title, body = (_MENTION.sub("\N{ZERO WIDTH SPACE}", text) for text in (title, body))
    result = client(route).notify(body, title, notify_type="failure", body_format="text", timeout=_TIMEOUT)
    return None if result else " ".join(entry.message for entry in result.logs()) or "The service gave no reason."


def client(route: Route) -> Any:
    from apprise import Apprise, AppriseAsset, OverflowMode  # slow to import, and only for sites that have alerts

    if not (service := Apprise.instantiate(route.url, AppriseAsset(app_id="Tradewind", async_mode=False))):
        raise UserError(f"Apprise cannot use {route}. Check it against Apprise's page for that service.")
    if "overflow=" not in route.url:  # a service would refuse a message that is too long, on every try
        service.overflow_mode = OverflowMode.TRUNCATE
    return Apprise(service)


def _room(route: Route) -> int:
    """In characters, for a message with its title."""
    service = client(route)[0]
    return int(service.body_maxlen) if service.overflow_mode == "truncate" else sys.maxsize


def _hears(route: Route, labels: set[str]) -> bool:
    return not route.labels or not route.labels.isdisjoint(labels)


def _ripe(db: Db, route: Route) -> list[Alert]:
    """All that waits, once the first of it has waited for others to join it."""
    waiting, now = alerts.unsent(db, route.id)[:_TAKEN], datetime.now(UTC)
    gathered = (
        waiting and (now - waiting[0].created_at).total_seconds() >= db.store.settings.alert_limits["group_seconds"]
    )
    return waiting if gathered and all(each.held_until <= now for each in waiting) else []


def _compose(batch: Sequence[Alert], base_url: str, room: int) -> tuple[str, str]:
    """Apprise would cut off the end of a long message, which is where the link is."""
    if len(batch) == 1:
        title, (detail, _, link) = batch[0].title, batch[0].text.rpartition("\n")
        length = max(room - len(title) - len(link) - _TAIL, 0)
        return title, f"{detail if len(detail) <= length else detail[:length] + '…'}\n{link}"
    kinds = Counter(each.kind for each in batch)
    title = f"{len(batch)} alerts: " + ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    shown = sorted(batch, key=lambda each: kinds[each.kind])[:_SHOWN]  # so that a flood of one kind hides no other
    parts = [f"{each.title}\n{each.text}\n\n" for each in shown]
    while parts and len(title) + sum(map(len, parts)) + len(base_url) + _TAIL > room:
        parts.pop()
    rest = f"And {len(batch) - len(parts)} more: {base_url}/" if len(parts) < len(batch) else ""
    return title, ("".join(parts) + rest).strip()
