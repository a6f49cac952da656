"""Names that Python and the kernels share."""

cdef enum Storage:
    INT8
    UINT8
    INT16
    INT32

cdef enum Rule:
    DOUBLE
    DOUBLE_UP
    SINGLE
    FLOAT32
    FLOAT64


cdef inline Storage storage_of(object dtype) except *:
    kinds = ("i", 1), ("u", 1), ("i", 2), ("i", 4)
    return <Storage><int>kinds.index((dtype.kind, dtype.itemsize))


cdef inline Rule rule_named(str name) except *:
    return <Rule><int>("double", "double_up", "single", "float32", "float64").index(name)
