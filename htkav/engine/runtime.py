"""How a call runs, as opposed to what it computes."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Protocol

from htkav.engine.engines import BUILTIN, Engine, choose_engine
from htkav.engine.templates import Templates
from htkav.engine.workspace import Workspace
from htkav.utils.choices import EngineName
from htkav.utils.files import PathLike
from htkav.utils.output_directory import (
    OutputDirectory,
    open_output_directory,
    open_scratch_directory,
)
from htkav.utils.output_guard import OutputGuard
from htkav.utils.parallel import use_job_count


class ProgressTracker(Protocol):
    """Passes on the `total` items of a long loop, and may show its progress."""

    def __call__[Item](self, items: Iterable[Item], total: int, title: str) -> Iterable[Item]: ...


def _pass_items[Item](items: Iterable[Item], total: int, title: str) -> Iterable[Item]:
    return items


@dataclass(frozen=True)
class Runtime:
    """The engine, the templates, the number of cores and the progress display of a call.

    Attributes:
        engine: Runs the HTK command lines.
        templates: Render HTK's input files.
        job_count: The number of cores. If None, `HTKAV_JOBS` or all.
        progress: Shows the progress of long loops.
        overwrite: Whether outputs may replace files of another type, and edited or unlisted ones.
    """

    engine: Engine = BUILTIN
    templates: Templates = field(default_factory=Templates)
    job_count: int | None = None
    progress: ProgressTracker = _pass_items
    overwrite: bool = False

    @classmethod
    def create(
        cls,
        *,
        engine: EngineName | str | None = None,
        htk_directory: PathLike | None = None,
        template_directory: PathLike | None = None,
        scheduler: str | None = None,
        job_count: int | None = None,
        progress: ProgressTracker = _pass_items,
        overwrite: bool = False,
    ) -> Runtime:
        """Return the runtime that the command line's options of these names describe.

        Args:
            engine: "builtin" or "htk". If None, "htk" with `htk_directory`, or `HTKAV_ENGINE`.
            htk_directory: The directory of HTK's programs. If None, `HTK_BIN` or `PATH`.
            template_directory: Templates that override the built-in ones.
            scheduler: The address or the scheduler file of a Dask cluster.
            job_count: The number of cores.
            progress: Shows the progress of long loops.
            overwrite: See the attribute.
        """
        selected = choose_engine(engine, Path(htk_directory) if htk_directory else None)
        templates = Templates(Path(template_directory) if template_directory else None)
        return cls(
            selected._replace(scheduler=scheduler), templates, job_count, progress, overwrite
        )

    def activate(self) -> contextlib.AbstractContextManager[object]:
        """Return a context in which parallel maps use `job_count` cores."""
        return use_job_count(self.job_count)

    def get_signature(self) -> object:
        """Return what of the runtime can change a trained model."""
        return self.engine.htk_directory, self.templates.sources

    def create_guard(self, *inputs: Iterable[Path | None]) -> OutputGuard:
        """Return the guard for the outputs of a call that reads the files `inputs`."""
        return OutputGuard(chain(self.templates.paths, *inputs), overwrite=self.overwrite)

    def create_workspace(self, directory: Path) -> Workspace:
        """Return an empty workspace in `directory`."""
        return Workspace(directory, self.engine)

    @contextlib.contextmanager
    def open_output(
        self, path: PathLike | None, purpose: str, guard: OutputGuard
    ) -> Iterator[OutputDirectory]:
        """Lock the output directory `path` or, if that is None, a temporary one."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.activate())
            directory = Path(path) if path else stack.enter_context(self.open_scratch())
            yield stack.enter_context(open_output_directory(directory, purpose, guard))

    @contextlib.contextmanager
    def open_scratch(self, output: Path | None = None) -> Iterator[Path]:
        """Yield a directory for intermediate files: beside `output`, or else a temporary one."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.activate())
            if output:
                yield stack.enter_context(open_scratch_directory(output))
            else:  # A cluster's workers share the working directory, but not /tmp.
                parent = Path.cwd() if self.engine.scheduler else None
                yield Path(
                    stack.enter_context(tempfile.TemporaryDirectory(".tmp", ".htkav-", parent))
                )
