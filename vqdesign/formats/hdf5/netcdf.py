"""NetCDF-4's attribute conventions, applied as the netCDF4 library applies them."""

from collections.abc import Iterable
from typing import Any

import h5py
import numpy as np

from vqdesign.arrays import Numbers
from vqdesign.errors import InputError, option
from vqdesign.formats.hdf5.datasets import text_attribute
from vqdesign.formats.table import is_real

# What a cell holds until it is written, from netcdf.h. Bytes have no value to spare.
_DEFAULT_FILLS = {
    **{f"i{size}": 1 - 2 ** (8 * size - 1) + (size == 8) for size in (2, 4, 8)},
    **{f"u{size}": 2 ** (8 * size) - 1 - (size == 8) for size in (2, 4, 8)},
    **dict.fromkeys(("f4", "f8"), 9.969209968386869e36),
}


class Packing:
    """How a variable's stored values are scaled, and which of them stand for missing ones."""

    def __init__(self, name: str, dataset: h5py.Dataset) -> None:
        self._stored = self._type = dataset.dtype
        self._attributes = dataset.attrs if is_real(dataset.dtype) else {}
        if self._stored.kind == "i" and text_attribute(dataset, "_Unsigned") in ("true", "True"):
            self._type = np.dtype(self._stored.str.replace("i", "u"))
        self.scaling = {
            key: np.ravel(self._attributes[key])
            for key in ("scale_factor", "add_offset")
            if key in self._attributes
        }
        for key, value in self.scaling.items():
            if value.size != 1 or not is_real(value.dtype):
                raise InputError(f"{name}: its {key} is not one number; correct that attribute")
        keys = "_FillValue", "missing_value", "valid_range", "valid_min", "valid_max"
        self.marks = {key: value for key in keys if (value := self._in_type(key)).size}
        if len(self.marks.get("valid_range", ())) == 2:
            self.marks["valid_min"], self.marks["valid_max"] = self.marks["valid_range"][:, None]
        self.marks.pop("valid_range", None)
        fill = _DEFAULT_FILLS.get(self._stored.str[1:])
        if fill and "_FillValue" not in self.marks and _has_default_fill(dataset, fill):
            self.marks["the default fill value"] = np.array([fill], self._stored).view(self._type)

    def _in_type(self, key: str) -> Numbers:
        """An attribute that the variable's type cannot hold counts as absent."""
        given = np.ravel(self._attributes.get(key, ()))
        if not given.size or not is_real(given.dtype):
            return np.empty(0)
        with np.errstate(invalid="ignore", over="ignore"):
            cast = given.astype(self._stored)
        return cast.view(self._type) if np.array_equal(cast, given, equal_nan=True) else np.empty(0)

    def unpacked(self, block: Numbers) -> Numbers:
        """Return the values that `block` stands for. A missing one is NaN, to be refused."""
        values = stored = block if self._type == self._stored else block.view(self._type)
        neutral = {"scale_factor": 1, "add_offset": 0}
        if any(value[0] != neutral[key] for key, value in self.scaling.items()):
            for key, value in self.scaling.items():
                if np.result_type(values, value).kind != "f":  # whole numbers could wrap around
                    value = value.astype(np.float64)
                values = values * value if key == "scale_factor" else values + value
        elif len(self.scaling) == 2 and self.scaling["scale_factor"].dtype.kind == "f":
            values = values.astype(self.scaling["scale_factor"].dtype)
        for key, mark in self.marks.items():
            compare: Any = {"valid_min": np.less, "valid_max": np.greater}.get(key, np.equal)
            for value in mark:
                if (missing := compare(stored, value)).any():
                    values = np.where(missing, np.nan, values)
        return values

    def refusal(self, where: str) -> InputError:
        marks = ", ".join(f"{key} {mark[0]}" for key, mark in self.marks.items())
        return InputError(
            f"{where}: is missing, by NetCDF's marks ({marks}); "
            f"fill it in, leave its column out with {option('columns')}, or correct the marks"
        )


def _has_default_fill(dataset: h5py.Dataset, fill: float) -> bool:
    """Plain HDF5 has none. Old NetCDF files are known only by their dimensions."""
    if "_NCProperties" in dataset.file.attrs or "_Netcdf4Coordinates" in dataset.attrs:
        return True
    return "DIMENSION_LIST" in dataset.attrs and bool(dataset.fillvalue == fill)


def check_length(name: str, dataset: h5py.Dataset) -> None:
    """Refuse a variable that stops short of an unlimited dimension: its last cells are missing."""
    if "DIMENSION_LIST" not in dataset.attrs or "_NCProperties" not in dataset.file.attrs:
        return
    for axis, length in enumerate(dataset.shape):
        for scale in dataset.dims[axis].values() if dataset.maxshape[axis] is None else ():
            users = scale.attrs.get("REFERENCE_LIST", ())
            lengths = [dataset.file[user].shape[own] for user, own in users]
            if (longest := max(lengths + [len(scale)] * (not is_dimension(scale)))) > length:
                raise InputError(
                    f"{name}: has {length} of the {longest} steps of its dimension "
                    f"{scale.name[1:]!r}; write the rest, or save the variable alone"
                )


def is_dimension(dataset: h5py.Dataset) -> bool:
    """Whether `dataset` is the placeholder that NetCDF stores for a dimension with no values."""
    return (text_attribute(dataset, "NAME") or "").startswith("This is a netCDF dimension but not")


def coordinate_names(nodes: Iterable[Any]) -> set[str]:
    """Return the variables that only say where others were measured, such as `time`."""
    names: set[str] = set()
    for node in nodes:
        if text_attribute(node, "CLASS") == "DIMENSION_SCALE" and isinstance(node.name, str):
            names.add(node.name.rpartition("/")[2])
        for key in ("coordinates", "bounds", "climatology"):
            names.update((text_attribute(node, key) or "").split())
    return names
