"""`vqdesign compile`."""

import click

from vqdesign.cli import options
from vqdesign.cli.job import Job
from vqdesign.errors import InputError


@click.command()
@options.job_options
def compile(job: Job) -> None:
    """Compile every kernel now, on all cores.

    No later run compiles anything on this kind of processor. The machine code is kept in
    vqdesign/ under NUMBA_CACHE_DIR, XDG_CACHE_HOME or ~/.cache. Kernels that are there already, or
    that came with the wheel, are skipped.

    \b
    Example:
      vqdesign compile
    """
    import tempfile
    import time

    from vqdesign.kernels.ahead import compile_forms, missing_forms
    from vqdesign.kernels.cache import folder
    from vqdesign.kernels.registry import all_forms
    from vqdesign.kernels.workers import CompileError

    job.check_paths({}, [])
    started, advice = time.perf_counter(), "set NUMBA_CACHE_DIR to a folder that can be written"
    try:
        if forms := missing_forms():
            folder().mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder()).close()
            compile_forms(forms)
    except OSError as error:
        raise InputError(f"{folder()}: {error.strerror}; {advice}") from error
    except (CompileError, LookupError) as error:
        raise click.ClickException(str(error)) from error
    if lost := missing_forms():
        raise InputError(f"{folder()}: {len(lost)} kernels could not be saved; {advice}")
    counts = {"kernels": len(all_forms()), "compiled_now": len(forms), "cache": str(folder())}
    job.finish({**counts, "seconds": time.perf_counter() - started})
