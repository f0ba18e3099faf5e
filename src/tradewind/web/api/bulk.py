"""Version 2's PATCH of a whole collection. Each action happens entirely or not at all."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Literal, TypeVar

from fastapi import Response
from pydantic import Field

from tradewind.model.access import CREATE, DELETE
from tradewind.model.errors import UserError
from tradewind.store.database import Db
from tradewind.web.api.common import Input, Masked, Name, Words, reply
from tradewind.web.errors import status_of
from tradewind.web.guard import Caller

Body = TypeVar("Body", bound=Input)

_Entity = TypeVar("_Entity")
_Entities = Annotated[list[_Entity], Field(max_length=5000)]


class Create(Input, Generic[Body]):
    action: Literal["create"]
    entities: _Entities[Body]
    action_on_existence: Literal["fail", "skip", "overwrite"] = "fail"


class Update(Input, Generic[Body]):
    action: Literal["update"]
    entities: _Entities[Body]
    update_mask: Words | None = None
    action_on_non_existence: Literal["fail", "skip"] = "fail"


class Delete(Input, Generic[Body]):
    action: Literal["delete"]
    entities: _Entities[Name | Body]
    action_on_non_existence: Literal["fail", "skip"] = "fail"


class Bulk(Input, Generic[Body]):
    actions: list[Annotated[Create[Body] | Update[Body] | Delete[Body], Field(discriminator="action")]] = Field(
        max_length=100
    )


@dataclass(frozen=True)
class Kind(Generic[Body]):
    resource: str
    key: Callable[[Body], str]
    find: Callable[[Db, str], object]
    create: Callable[[Db, Body], object]
    update: Callable[[Db, str, Body, Masked], object]
    delete: Callable[[Db, str], object]

    def apply(self, caller: Caller, bulk: Bulk[Body]) -> Response:
        """For a route that needs `can_edit`."""
        for action in bulk.actions:
            if action.action != "update":
                caller.require(CREATE if action.action == "create" else DELETE, self.resource)
        results: dict[str, dict[str, list[Any]]] = {}
        for action in bulk.actions:
            result = results.setdefault(action.action, {"success": [], "errors": []})
            try:
                with caller.store.write() as db:
                    done = [key for entity in action.entities if (key := self._one(db, action, entity))]
                    caller.record(db, f"bulk_{self.resource.lower()}", action=action.action, names=done)
                result["success"] += done
            except UserError as error:
                result["errors"].append({"error": str(error), "status_code": status_of(error)})
        return reply(results)

    def _one(self, db: Db, action: Create[Body] | Update[Body] | Delete[Body], entity: Any) -> str | None:
        """Returns the entity's key, unless it was skipped."""
        key = entity if isinstance(entity, str) else self.key(entity)
        exists = self.find(db, key) is not None
        if isinstance(action, Create):
            if exists and action.action_on_existence == "skip":
                return None
            if exists and action.action_on_existence == "overwrite":
                self.update(db, key, entity, Masked())
            else:
                self.create(db, entity)
        elif not exists and action.action_on_non_existence == "skip":
            return None
        elif isinstance(action, Update):
            self.update(db, key, entity, Masked(update_mask=action.update_mask or []))
        else:
            self.delete(db, key)
        return key
