"""Reads Word documents and PDFs, refusing those that would take too long or too much memory."""

import contextlib
import io
import logging
import re
import unicodedata
import zipfile
from collections.abc import Iterator

from reame.errors import UserError

# Of a document's XML or a PDF's drawing commands. Parsing takes many times this in memory.
MAX_UNPACKED_BYTES = 8 << 20
_MAX_PDF_PAGES = 200
_LIGATURE = re.compile("[\ufb00-\ufb06]")
# A name, perhaps numbered, then a gap or dots, then an amount.
_PRICED = re.compile(r"[\s\d.]*+[^\W\d]{3}.{0,70}?(?:  |\.\.)[ .]*+\S{0,4} ?\d")
_PICTURES = (b"\x89P", b"\xff\xd8")  # How PNG and JPEG start.


def check_archive(data: bytes, most_bytes: int = MAX_UNPACKED_BYTES) -> None:
    """By the sizes that it states, past which zipfile reads nothing. Pictures are not unpacked."""
    with _parsing(), zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = [part for part in archive.infolist() if archive.open(part).read(2) not in _PICTURES]
    _check_size(sum(part.file_size for part in parts), most_bytes)


def docx_as_html(data: bytes) -> str:
    import mammoth

    check_archive(data)
    options = {"style_map": "p[style-name='Title'] => h1:fresh", "convert_image": lambda _: []}
    with _parsing():
        return str(mammoth.convert_to_html(io.BytesIO(data), **options).value)


def pdf_as_text(data: bytes) -> str:
    """With its columns lined up by spaces."""
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.ERROR)
    size, texts = 0, []
    with _parsing():
        pages = pypdf.PdfReader(io.BytesIO(data)).pages
        if len(pages) > _MAX_PDF_PAGES:
            raise UserError(f"the PDF has {len(pages)} pages, and {_MAX_PDF_PAGES} is the most")
        for page in pages:
            if (contents := page.get_contents()) is not None:
                _check_size(size := size + len(contents.get_data()))
                laid_out = page.extract_text(extraction_mode="layout")
                text = _with_whole_words(laid_out, set(page.extract_text().split()))
                texts.append(_in_reading_order(text.splitlines()))
    if not "".join(texts).strip():
        raise UserError("the PDF has only pictures: give one with text, or run OCR on it")
    return _LIGATURE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), "\n".join(texts))


def _with_whole_words(laid_out: str, words: set[str]) -> str:
    """Where a font's widths are off, the layout opens gaps in words that plain text has whole."""

    def mended(gap: re.Match[str]) -> str:
        is_one_word = gap[1] + gap[2] in words and not {gap[1], gap[2]} <= words
        return gap[1] if is_one_word else gap[0]

    return re.sub(r"(?<!\S)(\S++) +(?=(\S+))", mended, laid_out)


def _in_reading_order(lines: list[str]) -> str:
    """Where priced lists stand side by side, as in a menu, puts each below the one to its left."""
    for at in range(20, min(max(map(len, lines), default=0), 200)):
        if not any(line[at - 2 : at].strip() for line in lines):
            left, right = [line[:at] for line in lines], [line[at:] for line in lines]
            if all(sum(bool(_PRICED.match(line)) for line in side) > 2 for side in (left, right)):
                return "\n".join([*left, "", _in_reading_order(right)])
    return "\n".join(lines)


def _check_size(unpacked_bytes: int, most_bytes: int = MAX_UNPACKED_BYTES) -> None:
    if unpacked_bytes > most_bytes:
        raise UserError(f"the file unpacks to over {most_bytes >> 20} MB: split it")


@contextlib.contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # A damaged file can make these parsers raise anything.
        reason = " ".join(str(error).split())[:200]
        raise UserError(f"the file is damaged, or locked by a password ({reason})") from None
