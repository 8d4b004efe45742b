"""NetCDF-4 reads as the netCDF4 library reads it."""

import warnings

import numpy as np
import pytest

from tests.support.reading import refusal, rows_of

netCDF4 = pytest.importorskip("netCDF4")

pytestmark = pytest.mark.usefixtures("save")

TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8", ">i2"]
CONVENTIONS = [
    {},
    {"fill_value": False},
    {"fill_value": 7},
    {"missing_value": [7, 100]},
    {"missing_value": 7.5},
    {"missing_value": 7.0000001},
    {"valid_range": [2, 99]},
    {"valid_range": [2, 99], "valid_min": 8},
    {"valid_min": 2},
    {"valid_max": 99.1},
    {"valid_max": 99, "scale_factor": 100.0},
    {"_Unsigned": "true"},
    {"_Unsigned": "false"},
    {"_Unsigned": "true", "valid_min": 7, "fill_value": 100, "add_offset": 0.5},
    {"scale_factor": np.float32(0.1)},
    {"scale_factor": np.float32(0.1), "add_offset": np.float32(273.15)},
    {"scale_factor": np.float32(0.1), "add_offset": 273.15},
    {"scale_factor": np.float32(1), "add_offset": np.float32(0)},
    {"scale_factor": np.float32(1)},
]


@pytest.mark.parametrize("attributes", CONVENTIONS, ids=str)
def test_each_cell_is_what_the_library_reads_or_refused_if_it_masks_it(attributes):
    attributes = dict(attributes)
    fill = attributes.pop("fill_value", None)
    with netCDF4.Dataset("x.nc", "w") as file:
        file.createDimension("row", 1), file.createDimension("column", 5)
        for number, dtype in enumerate(TYPES):
            endian = "big" if dtype[0] == ">" else "native"
            x = file.createVariable(
                f"x{number}", dtype, ("row", "column"), fill_value=fill, endian=endian
            )
            x.set_auto_maskandscale(False)
            x[0, :4] = np.array([1, 7, 100, -55]).astype(dtype)
            x[0, 4] = np.array(netCDF4.default_fillvals[dtype[-2:]], dtype)
            with warnings.catch_warnings(action="ignore"):
                x.setncatts(attributes)
    with netCDF4.Dataset("x.nc") as file, warnings.catch_warnings(action="ignore"):
        expected = {name: x[0].tolist() for name, x in file.variables.items()}
    for name, row in expected.items():
        for column, value in enumerate(row, 1):
            options = {"dataset": name, "columns": str(column)}
            if value is None:
                assert f"row 1, column {column}: is missing" in refusal("x.nc", **options)
            else:
                assert rows_of("x.nc", **options) == [[float(value)]], (name, column)


@pytest.mark.parametrize("coordinates", [False, True])
def test_one_variable_of_one_axis_is_read(coordinates):
    with netCDF4.Dataset("x.nc", "w") as file:
        file.createDimension("time", 3), file.createDimension("ends", 2)
        file.createVariable("heat", "f4", "time")[:] = [5, 6, 8]
        if coordinates:
            file.createVariable("time", "f4", "time")[:] = [1, 2, 3]
            file.createVariable("spans", "f4", ("time", "ends"))[:] = 1
            file["time"].bounds = "spans"
    assert rows_of("x.nc") == [[5], [6], [8]]


def test_a_variable_may_have_the_name_of_a_dimension():
    with netCDF4.Dataset("x.nc", "w") as file:
        file.createDimension("n", 1), file.createDimension("x", 2)
        file.createVariable("x", "f4", ("n", "x"))[:] = [[5, 6]]
    assert rows_of("x.nc") == rows_of("x.nc", dataset="x") == [[5, 6]]


def test_a_variable_that_stops_short_of_its_dimension_is_refused():
    with netCDF4.Dataset("x.nc", "w") as file:
        file.createDimension("time", None)
        file.createVariable("time", "f4", "time")[:] = [1, 2, 3]
        file.createVariable("heat", "f4", "time")[:2] = [5, 6]
    assert "2 of the 3 steps" in refusal("x.nc")
    with netCDF4.Dataset("x.nc", "a") as file:
        file["heat"][2] = 8
    assert rows_of("x.nc") == [[5], [6], [8]]
