"""Condenses files and folders: text of any kind, workbooks, Word documents and PDFs."""

import io
import logging
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from reame.errors import UserError
from reame.text.decoding import decode_text
from reame.text.tables import TableFile
from reame_gateway.concierge.stenografo import condense
from reame_gateway.concierge.stenografo.plain import read_plain
from reame_gateway.concierge.stenografo.spreadsheet import read_spreadsheet

MAX_FILE_BYTES = 32 << 20
MAX_FILES = 500
# A document's XML or a PDF's drawing commands, unpacked. Parsing takes many times that in memory.
_MAX_UNPACKED_BYTES = 8 << 20
_MAX_PDF_PAGES = 200
_PICTURES = (b"\x89P", b"\xff\xd8")  # How PNG and JPEG start.
_SUFFIXES = {".html", ".htm", ".md", ".markdown", ".txt", ".csv", ".tsv", ".xlsx", ".docx", ".pdf"}


def condense_file(name: str, data: bytes) -> list[str]:
    """The facts of an uploaded file. Raises UserError, which names it."""
    return condense_files([(name, data)], count=1)


def condense_paths(paths: Sequence[Path]) -> list[str]:
    """One sheet for these files, and for those in these folders. Raises UserError."""
    files = files_in(paths)
    return condense_files(((str(file), _read(file)) for file in files), count=len(files))


def files_in(paths: Sequence[Path]) -> list[Path]:
    """Of a folder's files, those of a known kind that are neither hidden nor Office's locks."""
    files = []
    for path in paths:
        inside = (each for each in path.rglob("*") if each.suffix.lower() in _SUFFIXES)
        seen = [f for f in inside if not any(p[0] in ".~" for p in f.relative_to(path).parts)]
        files += sorted(filter(Path.is_file, seen)) if path.is_dir() else [path]
    if not 0 < len(files) <= MAX_FILES:
        raise UserError(f"found {len(files)} files to read: give between 1 and {MAX_FILES}")
    return files


def condense_files(files: Iterable[tuple[str, bytes]], count: int) -> list[str]:
    """One sheet for `count` names and contents."""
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
    is_archive = data.startswith(b"PK\3\4")
    try:
        if is_archive:
            _check_archive(data)
        if data.startswith(b"%PDF"):
            return condense.facts_of(read_plain(_pdf_text(data)), is_one_of_many=is_one_of_many)
        if suffix == ".docx":
            text, suffix = _docx_html(data), ".html"
        elif is_archive or suffix in (".csv", ".tsv"):
            _check_size(0 if is_archive else len(data))
            blocks = read_spreadsheet(TableFile("the file", data))
            return condense.facts_of(blocks, is_one_of_many=is_one_of_many)
        else:
            text = decode_text(data, "the file")
    except UserError:
        raise
    except Exception as error:  # A damaged file can make these parsers raise anything.
        raise UserError(f"the file is damaged, or locked by a password ({error})") from None
    return condense.read_text(text, suffix, is_one_of_many=is_one_of_many)


def _check_archive(data: bytes) -> None:
    """By the sizes that it states, past which zipfile reads nothing. Pictures are not unpacked."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = [part for part in archive.infolist() if archive.open(part).read(2) not in _PICTURES]
    _check_size(sum(part.file_size for part in parts))


def _docx_html(data: bytes) -> str:
    import mammoth

    options = {"style_map": "p[style-name='Title'] => h1:fresh", "convert_image": lambda _: []}
    return str(mammoth.convert_to_html(io.BytesIO(data), **options).value)


def _pdf_text(data: bytes) -> str:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.ERROR)
    pages = pypdf.PdfReader(io.BytesIO(data)).pages
    if len(pages) > _MAX_PDF_PAGES:
        raise UserError(f"the PDF has {len(pages)} pages, and {_MAX_PDF_PAGES} is the most")
    size, texts = 0, []
    for page in pages:
        if (contents := page.get_contents()) is not None:
            _check_size(size := size + len(contents.get_data()))
            texts.append(page.extract_text(extraction_mode="layout"))
    if not "".join(texts).strip():
        raise UserError(
            "the PDF has only pictures: give one with text, or have its text recognized"
        )
    return "\n".join(texts)


def _check_size(unpacked_bytes: int) -> None:
    if unpacked_bytes > _MAX_UNPACKED_BYTES:
        raise UserError(f"the file unpacks to over {_MAX_UNPACKED_BYTES >> 20} MB: split it")
