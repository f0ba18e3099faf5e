"""Running a Jupyter notebook, through `papermill`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

from tradewind.integrations.clients import library
from tradewind.sdk.operator import BaseOperator

CLIENT_LIBRARIES = ("papermill",)


@dataclass
class NoteBook:
    url: str
    parameters: dict[str, Any] | None = None
    template_fields: ClassVar[Sequence[str]] = ("url", "parameters")


class PapermillOperator(BaseOperator):
    """Runs `input_nb` with `parameters`, and saves it with its outputs as `output_nb`, also if a cell fails."""

    template_fields: Sequence[str] = ("input_nb", "output_nb", "parameters", "kernel_name", "language_name")

    def __init__(
        self,
        *,
        input_nb: str | NoteBook,
        output_nb: str | NoteBook,
        parameters: dict[str, Any] | None = None,
        kernel_name: str | None = None,
        language_name: str | None = None,
        log_output: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.input_nb, self.output_nb, self.parameters = input_nb, output_nb, parameters
        self.kernel_name, self.language_name, self.log_output = kernel_name, language_name, log_output

    def execute(self, context: Any) -> NoteBook:
        from concurrent.futures import ThreadPoolExecutor

        source, result = _notebook(self.input_nb), _notebook(self.output_nb)
        # In the main thread the kernel's client would take over SIGTERM, by which the task is stopped.
        thread = ThreadPoolExecutor(1)
        running = thread.submit(
            library("papermill").execute_notebook,
            source.url,
            result.url,
            parameters=(source.parameters or {}) | (self.parameters or {}),
            kernel_name=self.kernel_name,
            language=self.language_name,
            log_output=self.log_output,
            progress_bar=False,
            report_mode=True,
        )
        thread.shutdown(wait=False)
        running.result()
        return result

    def on_kill(self) -> None:
        import psutil

        for process in psutil.Process().children(recursive=True):  # the kernel, and what its cells have started
            with suppress(psutil.NoSuchProcess):
                process.terminate()


def _notebook(given: str | NoteBook) -> NoteBook:
    return given if isinstance(given, NoteBook) else NoteBook(str(given))
