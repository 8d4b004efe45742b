"""Every kernel of the package, with the signatures that Python calls it with.

Both lists are recorded, never edited: `python -m tests.kernels.record` writes them, and the test
suite fails while they lack a kernel or a signature. A kernel that is missing is still compiled, on
its first call.
"""

from ast import literal_eval
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from vqdesign.kernels.cache import Slot
from vqdesign.kernels.jit import Kernel
from vqdesign.kernels.signature import Signature

# A line is "module:name signature".
SIGNATURES = Path(__file__).with_name("signatures.txt")
# A line is "command<tab>module:name", in the order in which a typical run first calls them.
FIRST_RUNS = Path(__file__).with_name("first_runs.txt")


class Form(NamedTuple):
    """A kernel with one of its signatures: the unit that is compiled."""

    name: str
    signature: Signature

    @classmethod
    def parse(cls, line: str) -> "Form":
        name, signature = line.split(" ", 1)
        return cls(name, literal_eval(signature))

    def __str__(self) -> str:
        return f"{self.name} {self.signature}"

    @property
    def kernel(self) -> Kernel:
        """Raises LookupError if the package has no such kernel."""
        module, name = self.name.split(":")
        try:
            found = getattr(import_module(module), name, None)
        except ModuleNotFoundError:
            found = None
        if not isinstance(found, Kernel) or found.name != self.name:
            raise LookupError(f"there is no kernel {self.name}")
        return found

    @property
    def slot(self) -> Slot:
        return Slot(self.kernel.py_func, self.signature)


def all_forms() -> list[Form]:
    return list(map(Form.parse, SIGNATURES.read_text(encoding="utf-8").splitlines()))


def first_run(command: str) -> list[Form]:
    """Return what a typical run of `command` calls, in order. Most commands have no such list."""
    lines = (line.split("\t") for line in FIRST_RUNS.read_text(encoding="utf-8").splitlines())
    forms = all_forms()
    return [form for key, name in lines if key == command for form in forms if form.name == name]
