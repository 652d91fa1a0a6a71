"""Condenses files and folders: text of any kind, workbooks, Word documents and PDFs."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from reame.errors import UserError
from reame.text import documents
from reame.text.decoding import decode_text
from reame.text.tables import TableFile
from reame_gateway.concierge.stenografo import condense
from reame_gateway.concierge.stenografo.plain import read_plain
from reame_gateway.concierge.stenografo.spreadsheet import read_spreadsheet

MAX_FILE_BYTES = 32 << 20
MAX_FILES = 500
SUFFIXES = {".html", ".htm", ".md", ".markdown", ".txt", ".csv", ".tsv", ".xlsx", ".docx", ".pdf"}


def condense_paths(paths: Sequence[Path]) -> list[str]:
    """One sheet for these files, and for those in these folders. Raises UserError."""
    files = files_in(paths)
    return condense_files(((str(file), _read(file)) for file in files), count=len(files))


def files_in(paths: Sequence[Path]) -> list[Path]:
    """Of a folder's files, those of a known kind that are neither hidden nor Office's locks."""
    files = []
    for path in paths:
        inside = (each for each in path.rglob("*") if each.suffix.lower() in SUFFIXES)
        seen = [f for f in inside if not any(p[0] in ".~" for p in f.relative_to(path).parts)]
        files += sorted(filter(Path.is_file, seen)) if path.is_dir() else [path]
    if not 0 < len(files) <= MAX_FILES:
        raise UserError(f"found {len(files)} files to read: give between 1 and {MAX_FILES}")
    return files


def condense_files(files: Iterable[tuple[str, bytes]], count: int) -> list[str]:
    """One sheet for `count` names and contents. Raises UserError, which names the file."""
    facts: list[str] = []
    for number, (name, data) in enumerate(files, 1):
        try:
            facts += _facts(name, data, is_one_of_many=count > 1)
            if facts or number == count:
                condense.checked(facts)
        except UserError as error:
            raise UserError(f"{name}: {error}") from None
    return list(dict.fromkeys(facts)) if count > 1 else facts


def _read(file: Path) -> bytes:
    try:
        with file.open("rb") as source:
            return source.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UserError(f"cannot read the source {file}: {error.strerror}") from None


def _facts(name: str, data: bytes, *, is_one_of_many: bool) -> list[str]:
    suffix = Path(name).suffix.lower()
    if len(data) > MAX_FILE_BYTES:
        raise UserError(f"the file is over {MAX_FILE_BYTES >> 20} MB: split it")
    if data.startswith(b"%PDF"):
        blocks = read_plain(documents.pdf_as_text(data))
    elif suffix == ".docx":
        return condense.read_page(documents.docx_as_html(data), is_one_of_many=is_one_of_many)
    elif (table := TableFile("the file", data)).is_workbook:
        documents.check_archive(data)
        blocks = read_spreadsheet(table)
    else:
        text = decode_text(data, "the file")
        return condense.read_text(text, suffix, is_one_of_many=is_one_of_many)
    return condense.facts_of(blocks, is_one_of_many=is_one_of_many)
