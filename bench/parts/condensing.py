"""Whether Stenografo puts each answer of the exams on one line, and how short that line is."""

import statistics
import time
from collections.abc import Sequence

from bench import exam
from bench.figures import Comparison, Figure
from bench.parts.setting import Setting
from reame_gateway.concierge.stenografo.condense import condense


def sheets(setting: Setting) -> Comparison:
    comparison = Comparison("condensing")
    for split in ("tuning", "held-out", "cluttered"):
        comparison.add(split, _figures(exam.businesses(split)))
    if folder := setting.data.pages():
        for split in ("tuning", "held-out"):
            comparison.add(f"real, {split}", _figures(exam.real(folder, split)))
    return comparison


def _figures(pages: Sequence[exam.Exam]) -> list[Figure]:
    started = time.process_time()
    condensed = [condense(page.source) for page in pages]
    cpu_s = time.process_time() - started
    # For each question that has an answer, its page's language and the lines that hold the answer.
    found = [
        (page.language, list(filter(question.is_met_by, sheet)))
        for page, sheet in zip(pages, condensed, strict=True)
        for question in page.questions
        if question.marks
    ]
    lengths = [min(map(len, lines)) for _, lines in found if lines]
    return [
        Figure("questions", len(found), ""),
        Figure("answer on one line", 100 * len(lengths) / len(found), "%"),
        *(
            Figure(
                f"  in {code}", 100 * statistics.mean(bool(f) for c, f in found if c == code), "%"
            )
            for code in sorted({page.language for page in pages} - {""})
        ),
        Figure("that line's characters, median", statistics.median(lengths), ""),
        Figure("  90th percentile", statistics.quantiles(lengths, n=10)[-1], ""),
        Figure("lines a page", statistics.mean(map(len, condensed)), ""),
        Figure("CPU time a page, ms", 1000 * cpu_s / len(pages), ""),
    ]
