"""Which member each column of a table goes to."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from cuferry._errors import suggest
from cuferry._packing.inputs.columns import Columns, Table
from cuferry._packing.plan import rules
from cuferry._packing.plan.errors import BadValue
from cuferry._packing.plan.node import Node
from cuferry._schema.logical.tables import TableRow


def by_member(node: Node, columns: Columns) -> dict[str, Any]:
    if not isinstance(columns, Table):
        row = node.logical
        return row.renamed(columns.columns) if isinstance(row, TableRow) else columns.columns
    if isinstance(node.logical, TableRow):
        return _by_remembered_title(node, list(node.logical.titles.values()), columns)
    return _by_name(node, columns)


def _by_name(node: Node, table: Table) -> dict[str, Any]:
    """A column goes to the member with its title, or else with its safe name."""
    members = {name for member in node.members for name in rules.spellings(member)}
    found: dict[str, Any] = {}
    for title, (name, column) in zip(table.titles, table.columns.items(), strict=True):
        key = name if name in members and (title not in members or title in found) else title
        if key in found:
            raise BadValue(f"two columns are named `{title}`. Rename one.")
        if key in members or not table.is_optional(title):
            found[key] = column
    return found


def _by_remembered_title(node: Node, titles: list[str], table: Table) -> dict[str, Any]:
    """Safe names depend on the other columns and their order, so they cannot match two tables."""
    if table.holds_entries and len(titles) == 2 and set(titles) != set(table.titles):
        return dict(zip((m.name for m in node.members), table.columns.values(), strict=True))
    waiting: dict[str, list[str]] = defaultdict(list)
    for title, member in zip(reversed(titles), reversed(node.members), strict=True):
        waiting[title].append(member.name)
    found, others = {}, []
    for title, column in zip(table.titles, table.columns.values(), strict=True):
        if waiting[title]:
            found[waiting[title].pop()] = column
        else:
            others.append((title, column))
    names = {member.name for member in node.members}
    for title, column in others:  # a column may still be named as its member is
        if title in names and title not in found:
            found[title] = column
        elif title in titles:
            raise BadValue(f"two columns are named `{title}`. Rename one.")
        elif not table.is_optional(title):
            raise BadValue(f"{node.layout.name} has no field `{title}`. {suggest(title, titles)}")
    return found
