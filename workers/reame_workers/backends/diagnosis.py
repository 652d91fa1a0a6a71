"""What `reame doctor` says about the engines."""

from collections.abc import Iterator

from reame.config.settings import Config
from reame.errors import UserError
from reame_workers.backends.choice import choose_engine
from reame_workers.backends.llama.loading import ENGINE
from reame_workers.backends.nucleo.binding import kernel_families
from reame_workers.backends.nucleo.loading import DECODER_VERSION, chosen_kernels
from reame_workers.backends.self_check.report import (
    ANSWER_TOKENS,
    PROMPT_TOKENS,
    Speed,
    self_check,
)


def describe_engines(config: Config, threads: int) -> Iterator[tuple[str, str]]:
    """Runs the self-check again, so that a result from a busy moment can be replaced."""
    yield "Engines", f"nucleo/{DECODER_VERSION}, {ENGINE}"
    yield "Kernels", ", ".join(kernel_families())
    kernels = chosen_kernels(config)
    try:
        report = self_check(kernels, threads, again=True)
    except UserError as error:
        yield "Self-check", str(error)
    else:
        verdict = "right" if report.is_right else "WRONG"
        yield "Self-check", f"{kernels} is {verdict}, and {report.logit_error:.2%} from plain C"
        yield "  nucleo", _describe_speed(report.nucleo)
        yield "  llama.cpp", _describe_speed(report.llama)
    on_nucleo, reason = choose_engine(config, threads)
    yield "Default engine", f"{'nucleo' if on_nucleo else 'llama.cpp'}, because {reason}"


def _describe_speed(speed: Speed) -> str:
    prefill, decode = PROMPT_TOKENS / speed.prefill_s, ANSWER_TOKENS / speed.decode_s
    return f"reads {prefill:,.0f} and writes {decode:,.0f} tokens a second, on two layers"
