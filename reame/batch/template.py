"""The prompt of a batch, with a `{column}` for each value that a row fills in."""

import re

from reame.batch.rows import Json
from reame.errors import UserError
from reame.text.cells import find_column, plain_text
from reame.text.headers import MissingColumnError
from reame.text.tables import Table, TableFile

# Braces around a quote or a line break, as in an example of JSON, are plain text.
_FIELD = re.compile(r"\{\{([^{}\"'\n]+)\}\}|\{(\s*[^{}\"'\s][^{}\"\n]*)\}")


class Template:
    def __init__(self, text: str) -> None:
        self._text = text
        self.fields = list(dict.fromkeys(m[2].strip() for m in _FIELD.finditer(text) if m[2]))
        if not self.fields:
            raise UserError(
                "--prompt names no column: put one in braces, as in 'Tag: {description}'"
            )

    def table_in(self, source: TableFile) -> Table:
        try:
            return source.table(self.fields)
        except MissingColumnError as error:
            raise UserError(
                f"--prompt names {{{error.column}}}, but {source} has no such column. {error.found}"
            ) from None

    def fill(self, cells: Json) -> str | None:
        """None if all its cells are empty, and ValueError if one is missing.

        A value's own braces stay text.
        """
        values = {}
        for field in self.fields:
            column = field if field in cells else find_column(field, cells)
            if column is None:
                raise ValueError(f"it has no {field!r}")
            values[field] = plain_text(cells[column])
        if not any(values.values()):
            return None
        return _FIELD.sub(lambda m: values[m[2].strip()] if m[2] else f"{{{m[1]}}}", self._text)
