"""`fermtwin user`: who may log in to the page."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from getpass import getuser
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import ValidationError

from fermtwin.services.cli import console
from fermtwin.twin.errors import InputError, explain

if TYPE_CHECKING:
    from fermtwin.services.registry import Registry
    from fermtwin.services.stream.clients import Writer

SHORTEST_PASSWORD = 10

app = typer.Typer(help="Add and remove the people who may log in to the page.")


@app.command()
def add(name: str, viewer: Annotated[bool, typer.Option("--viewer", help="May look, and not act.")] = False) -> None:
    """Add an operator, or give a user a new password and role."""
    from argon2 import PasswordHasher

    with _opened() as (writer, _):
        password = typer.prompt("Password", hide_input=True, confirmation_prompt=True)
        if len(password) < SHORTEST_PASSWORD:
            raise InputError(f"a password needs at least {SHORTEST_PASSWORD} characters")
        role = "viewer" if viewer else "operator"
        _store(writer, name=name.strip(), role=role, password_hash=PasswordHasher().hash(password))
    console.out.print(f"{name} can log in as {'a' if viewer else 'an'} {role}.")


@app.command()
def remove(name: str) -> None:
    """Remove a user, which ends their sessions."""
    with _opened() as (writer, registry):
        if (user := registry.users.get(name.casefold())) is None:
            raise InputError(f"there is no user {name}")
        _store(writer, name=user.name, role="viewer", password_hash="", removed=True)


@app.command("list")
def list_users() -> None:
    """Print each user and role."""
    with _opened() as (_, registry):
        for user in registry.users.values():
            console.out.print(f"{user.name}: {user.role}")


def _store(writer: "Writer", **fields: Any) -> None:
    from fermtwin.services.registry import User, store

    try:
        store(writer, User(time=datetime.now(UTC), by=getuser(), **fields))
    except ValidationError as error:
        raise InputError(explain(error)) from None


@contextmanager
def _opened() -> Iterator[tuple["Writer", "Registry"]]:
    from fermtwin.services.registry import Registry
    from fermtwin.services.settings import load_settings
    from fermtwin.services.stream.clients import reading, writing
    from fermtwin.services.stream.connection import Kafka
    from fermtwin.services.stream.topics import REGISTRY

    kafka, registry = Kafka(load_settings()), Registry()
    with writing(kafka) as writer, reading(kafka, [REGISTRY]) as records:
        registry.take(records.drain())
        yield writer, registry
