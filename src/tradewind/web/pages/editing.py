"""What the pages that edit Variables, Connections, pools and users have in common."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, TypeVar

from fastapi import APIRouter, Form, Query, Response, UploadFile

from tradewind.model.access import DELETE
from tradewind.model.errors import UserError
from tradewind.store.database import Db
from tradewind.web.guard import Caller, needs
from tradewind.web.pages import words
from tradewind.web.pages.kit import done, render

Field = Annotated[str, Form()]
Flag = Annotated[bool, Form()]
Names = Annotated[list[str], Form(default_factory=list, max_length=1000)]
Found = TypeVar("Found")


def typed(text: str, shown: str | None = None) -> str:
    """A browser sends every line break as CR LF. If only that differs from what was shown, nothing was changed."""

    def plain(each: str) -> str:
        return each.replace("\r\n", "\n").replace("\r", "\n")

    return shown if shown is not None and plain(shown) == plain(text) else plain(text)


def read_upload(upload: UploadFile | None, read: Callable[[Path], Found]) -> Found:
    if upload is None or not upload.filename:
        raise UserError("Choose a .json, .yaml or .env file to import.")
    ending = "".join(filter(str.isalnum, upload.filename.rpartition(".")[2]))[:10]
    with TemporaryDirectory(prefix="tradewind-") as folder:
        path = Path(folder, f"upload.{ending}")
        path.write_bytes(upload.file.read())
        try:
            return read(path)
        except UserError as error:
            raise UserError(str(error).replace(str(path), upload.filename)) from None


def imported(total: int, skipped: list[str], noun: str) -> Response:
    kept = f" Kept {len(skipped):,} that existed already." if skipped else ""
    return done(f"Imported {words.count(total - len(skipped), noun)}.{kept}")


def add_deletion(router: APIRouter, noun: str, effect: str, delete: Callable[[Caller, Db, str], object]) -> None:
    """The routes that ask about and delete one or several, all or none. `effect` says what follows from it."""
    address, rule = f"/{noun}s/delete", needs(DELETE, f"{noun.title()}s")

    @router.post(f"{address}/confirm")
    def ask_about_several(caller: Annotated[Caller, rule], target: Names) -> Response:
        return render(caller, "delete_named.html", noun=noun, names=target, effect=effect)

    @router.get(address)
    def ask_about_one(caller: Annotated[Caller, rule], target: Annotated[str, Query()] = "") -> Response:
        return ask_about_several(caller, [target])

    @router.post(address)
    def delete_all(caller: Annotated[Caller, rule], target: Names) -> Response:
        with caller.store.write() as db:
            for name in dict.fromkeys(target):
                delete(caller, db, name)
                caller.record(db, f"delete_{noun}", name=name)
        return done(f"Deleted {target[0] if len(target) == 1 else words.count(len(target), noun)}.")
