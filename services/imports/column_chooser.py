"""The questions with which the import form lets a person say which column holds what, and their answers."""

from collections.abc import Mapping
from typing import Any

from fermtwin.services.presentation.labels import CHOOSABLE_FIELDS, LABELS
from fermtwin.twin.logs.grid import MAX_HEADER_LENGTH
from fermtwin.twin.logs.layout import Layout

FIELD_PREFIX = "column_"
# An answer is this mark and a header, or the mark alone for no column. An empty answer leaves it to the reader.
CHOSEN = "="


def chooser_for(layout: Layout, is_open: bool) -> dict[str, Any]:
    """Return the chooser as import.js shows it: for each field, every column with its first cells."""
    columns = [
        (CHOSEN + header, f"{header}: {'; '.join(cells)}" if cells else header)
        for header, cells in layout.examples.items()
    ]
    fields = []
    for field in CHOOSABLE_FIELDS:
        if field in layout.chosen:
            chosen, automatic = CHOSEN + layout.chosen[field], "As its header says"
        elif field in layout.found:
            chosen, automatic = "", f"Found: {layout.found[field]}"
        else:
            chosen, automatic = "", "Not found"
        options = [("", automatic), *columns, (CHOSEN, "It has none")]
        if all(value != chosen for value, _ in options):  # It was remembered from a file that spelled it otherwise.
            options.append((chosen, layout.chosen[field]))
        fields.append({"name": FIELD_PREFIX + field, "label": LABELS[field], "options": options, "chosen": chosen})
    return {"header_id": layout.header_id, "fields": fields, "is_open": is_open}


def chosen_columns(posted: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    """Return a posted chooser's answers as `LogOptions.remembered_columns` takes them, or nothing if there was none."""
    header_id = posted.get("header_id")
    if not isinstance(header_id, str):
        return {}
    columns = {}
    for field in CHOOSABLE_FIELDS:
        answer = posted.get(FIELD_PREFIX + field)
        if isinstance(answer, str) and answer.startswith(CHOSEN):
            columns[field] = answer.removeprefix(CHOSEN)[:MAX_HEADER_LENGTH]
    return {header_id: columns}
