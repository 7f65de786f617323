"""The kernels' arguments, laid out as in cuda/common.cuh and cuda/copy.cu."""

from ctypes import Structure, c_int, c_uint, c_void_p

from .layer import MAX_CELLS

MAX_COPIES = 16
TENSORS = ("x", "padding", "initial_h", "initial_c", "y", "final_h", "final_c")


class Address(Structure):
    _fields_ = (("data", c_void_p),)


class View(Structure):
    _fields_ = (("data", c_void_p), ("strides", c_uint * 3))  # time, row, column


class CellArguments(Structure):
    _fields_ = (
        *((name, View) for name in TENSORS),
        ("weights", c_void_p * 3),  # the fields of a PackedCell
        ("reverse", c_int),
    )


class Arguments(Structure):
    """A kernel reads only as many cells as it has."""

    _fields_ = (
        ("steps", c_int),
        ("batch", c_int),
        ("row_tiles", c_int),
        ("mailboxes", Address),
        ("cells", CellArguments * MAX_CELLS),
    )


class Side(Structure):
    _fields_ = (("data", c_void_p), ("strides", c_uint * 3), ("rows", c_void_p))


class Copy(Structure):
    _fields_ = (("target", Side), ("source", Side), ("shape", c_uint * 3), ("item_bytes", c_int))


class Copies(Structure):
    _fields_ = (("each", Copy * MAX_COPIES),)
