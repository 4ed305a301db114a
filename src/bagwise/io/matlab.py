"""The MATLAB layouts in which multi-instance data circulates."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bagwise._arrays.instances import as_stored_matrix
from bagwise.bags import Bags
from bagwise.io.contents import Contents
from bagwise.io.matlab_file import HOW_TO_EXPORT, load_variables
from bagwise.limits import check_memory
from bagwise.tables.column_names import name_key
from bagwise.tables.grouping import Coded, Grouping
from bagwise.tables.options import ReadOptions
from bagwise.tables.remarks import Remarks, quoted
from bagwise.tables.table import cell_text

_FEATURES = ("features", "x", "data", "instances")
_BAG_IDS = ("bagids", "bagid", "milbag", "bags", "bag", "bagidx", "bagindex")
_BAG_NAMES = ("ids", "id", "bagids", "bagnames", "names", "name")
_CLASS_NAMES = ("classname", "classnames", "labelname", "labelnames", "classes")
_LABELS = ("baglabels", "baglabel", "baglab", "labels", "label", "targets", "target", "y", "class")

Variables = dict[str, Any]


def read_matlab(path: Path, options: ReadOptions, remarks: Remarks) -> Contents:
    """Read a cell array of bags, or a matrix of instances with bag ids (Andrews, PRTools)."""
    variables, has_objects = load_variables(path)
    wanted = options.features_key
    if wanted is not None and wanted not in variables:
        raise ValueError(f"There is no variable {wanted!r}, only {quoted(variables, 20)}.")
    is_prtools = any(name.endswith("ident.milbag") for name in variables)
    cells = [name for name in ([wanted] if wanted else variables) if _holds_bags(variables[name])]
    cells = [name for name in cells if not _is_named(name, _LABELS, as_ending=True) or wanted]
    if len(cells) > 1 and not is_prtools:
        raise ValueError(
            f"Several variables hold bags: {quoted(cells)}. Choose with `features_key`."
        )
    if cells and not is_prtools:
        return _read_cells(cells[0], variables, options, remarks)
    if contents := _read_instances(variables, options, remarks):
        return contents
    if has_objects:
        raise ValueError(
            f"It holds a MATLAB class object, which only MATLAB opens. {HOW_TO_EXPORT}"
        )
    found = ", ".join(f"{name} {np.shape(value)}" for name, value in list(variables.items())[:12])
    raise ValueError(
        "It has neither a cell array of bags nor a matrix 'features' with 'bag_ids'. "
        f"Its variables are: {found or 'none'}. {HOW_TO_EXPORT}"
    )


def _read_cells(
    name: str, variables: Variables, options: ReadOptions, remarks: Remarks
) -> Contents:
    cells = _bags_first(variables[name])
    matrices = _oriented(list(cells[:, 0]), options, remarks)
    remarks.note(f"Bags are the cells of {name!r}.")
    others = {key: value for key, value in variables.items() if key != name}
    ids = [str(number + 1) for number in range(len(cells))]
    for ids_key in _named(others, _BAG_NAMES):
        if len(set(texts := _texts(others[ids_key]))) == len(texts) == len(cells):
            ids = texts
            del others[ids_key]
            break
    else:
        remarks.note("There are no ids, so bags are numbered from 1.")
    bags = Bags(matrices, ids=ids)
    format_name = "MATLAB cell array"
    beside = {f"{name}{{:,{at + 1}}}": cells[:, at : at + 1] for at in range(1, cells.shape[1])}
    key = _label_variable(name, beside, others, len(bags), options)
    if key is None:
        return Contents(bags, None, format_name)
    is_certain = key in (*beside, options.label_column) or _is_named(key, _LABELS, as_ending=True)
    (remarks.note if is_certain else remarks.warn)(f"Took {key!r} as the labels.")
    labels = _dense((others | beside)[key])
    if labels.dtype.kind == "O" and any(
        cell.size > 1 and _is_numeric(cell) for cell in labels.flat
    ):
        vectors = [_dense(cell).ravel() for cell in labels.flat]
        if [len(vector) for vector in vectors] == bags.sizes.tolist():
            grouping = Grouping(Coded(ids, bags.bag_index))
            y = grouping.positive_if_any(_coded(np.concatenate(vectors)), remarks)
            return Contents(bags, y, format_name)
        if len({len(vector) for vector in vectors}) > 1:
            raise ValueError(f"{key!r} gives bags different numbers of labels. Give each bag one.")
        labels = np.array(vectors).T
    if labels.ndim == 1 or 1 in labels.shape:
        if options.label_column not in (None, key):
            raise ValueError(
                f"There are no labels {options.label_column!r} for `label_column`. "
                f"The variables are {quoted(variables, 20)}."
            )
        return Contents(bags, _coded(labels).as_labels(options, remarks).texts(), format_name)
    if not _is_numeric(labels) or not np.isin(labels, (-1, 0, 1)).all():
        raise ValueError(f"The label matrix {key!r} must hold only 1, and 0 or -1.")
    has_class = (labels.T if labels.shape[1] == len(bags) else labels) > 0
    classes = [str(number + 1) for number in range(has_class.shape[1])]
    for names_key in _named(others, _CLASS_NAMES):
        if len(texts := _texts(others[names_key])) == len(classes):
            classes = texts
    named = bags.replace(provenance={"label_names": classes})
    return Contents(named, 1.0 * has_class, format_name, labels_from=repr(key))


def _label_variable(
    bags_name: str, beside: Variables, others: Variables, n_bags: int, options: ReadOptions
) -> str | None:
    """Choose by the user's word, then by place beside the bags, then by name, then by size."""
    fitting = [key for key, value in others.items() if n_bags in np.shape(value)]
    if options.label_column in (*fitting, *beside):
        return str(options.label_column)
    single = [key for key, column in beside.items() if all(c.size == 1 for c in column.flat)]
    named = [key for key in fitting if _is_named(key, _LABELS, as_ending=True)]
    named = [key for key in named if key[:4] == bags_name[:4]] or named  # train_bags, train_target
    candidates = single or list(beside) or _named(named, _LABELS)[:1] or named or fitting
    if len(candidates) > 1:
        raise ValueError(
            f"Several variables could be the labels: {quoted(candidates)}. Choose with "
            f"`label_column`."
        )
    if not candidates and (misfits := _named(others, _LABELS)):
        shape = np.shape(others[misfits[0]])
        raise ValueError(f"There are {n_bags} bags, but {misfits[0]!r} has shape {shape}.")
    return next(iter(candidates), None)


def _read_instances(
    variables: Variables, options: ReadOptions, remarks: Remarks
) -> Contents | None:
    """Read one matrix of all instances, with a bag id for each."""
    matrices = [key for key in _named(variables, _FEATURES) if _is_numeric(variables[key])]
    id_keys = [key for key in _named(variables, _BAG_IDS) if key not in matrices]
    features_key = options.features_key or next(iter(matrices), None)
    if features_key is not None and "." in features_key:  # the fields of one struct go together
        prefix = features_key.rpartition(".")[0] + "."
        if not options.features_key and sum(key.endswith(".milbag") for key in id_keys) > 1:
            raise ValueError(
                f"Several variables hold bags: {quoted(matrices)}. Choose with `features_key`."
            )
        variables = {key: value for key, value in variables.items() if key.startswith(prefix)}
        id_keys = [key for key in id_keys if key in variables]
    id_key = options.bag_column or next(iter(id_keys), None)
    if features_key is None or id_key not in variables:
        return None
    grouping = Grouping(_coded(variables[str(id_key)]), lambda row: f"instance {row + 1}")
    n_rows = len(grouping.bag_of_row)
    matrix = variables[features_key]
    if n_rows not in np.shape(matrix):
        raise ValueError(f"{id_key!r} has {n_rows} ids, but {features_key!r} is {matrix.shape}.")
    remarks.note(f"Instances are in {features_key!r}, and their bags in {id_key!r}.")
    check_memory(8 * np.size(matrix), repr(features_key))
    rows = as_stored_matrix(matrix if matrix.shape[0] == n_rows else matrix.T, repr(features_key))
    rows = np.ascontiguousarray(rows) if isinstance(rows, np.ndarray) else rows
    bags = Bags.from_matrix(**grouping.gather(rows))
    format_name = "MATLAB matrix of instances"
    label_key = options.label_column or next(iter(_named(variables, ("nlab", *_LABELS))), None)
    if label_key not in variables:
        return Contents(bags, None, format_name)
    remarks.note(f"Labels are in {label_key!r}.")
    if str(label_key).endswith("nlab"):
        format_name = "MATLAB PRTools data set"
        lists = variables.get(str(label_key).removesuffix("nlab") + "lablist", np.empty((0, 0)))
        labels = _prtools_labels(variables[str(label_key)], lists)
    else:
        labels = _coded(variables[str(label_key)])
    labels = labels.as_labels(options, remarks)
    if len(labels.codes) == n_rows:
        return Contents(bags, grouping.positive_if_any(labels, remarks), format_name)
    if len(labels.codes) == len(bags) and all(id_.isdecimal() for id_ in grouping.ids):
        ranks = np.argsort(np.argsort([int(id_) for id_ in grouping.ids]))  # labels follow the ids
        return Contents(bags, labels.texts()[ranks], format_name)
    raise ValueError(f"{label_key!r} has {len(labels.codes)} labels for {n_rows} instances.")


def _prtools_labels(numbers: NDArray[Any], lists: NDArray[Any]) -> Coded:
    """PRTools numbers the classes from 1 within a list of names; 0 is unlabelled.

    It can hold several labellings, one a row, and then a last row that says which is current.
    """
    if lists.dtype.kind == "O" and lists.shape[1] == 4:
        current = int(lists[-1, 1].item()) - 1
        numbers, lists = numbers[:, current] if len(numbers) > 1 else numbers, lists[current, 0]
    name_of = {str(number): name for number, name in enumerate(["", *_texts(lists)])}
    coded = _coded(numbers)
    return coded.renamed([name_of.get(number, number) for number in coded.values])


def _oriented(matrices: list[Any], options: ReadOptions, remarks: Remarks) -> list[Any]:
    """Put instances in rows. The number of features is the size that all bags share."""
    check_memory(8 * sum(matrix.size + sum(matrix.shape) for matrix in matrices), "These bags")
    heights, widths = ({m.shape[axis] for m in matrices if 0 not in m.shape} for axis in (0, 1))
    transpose = options.transpose
    if transpose is None and len(heights) == len(widths) == 1 and heights != widths:
        transpose = heights == {options.model_width}
        if options.model is None:
            remarks.warn(
                f"Every bag is {min(heights)} x {min(widths)}. Took rows as instances; "
                f"`transpose` takes columns."
            )
    elif transpose is None:
        transpose = len(heights) == 1 and len(widths) > 1
    if transpose:
        remarks.note("Each bag holds its instances in columns.")
    return [matrix.T for matrix in matrices] if transpose else matrices


def _holds_bags(value: Any) -> bool:
    if value.dtype.kind != "O" or value.ndim != 2 or not value.size:
        return False
    bags = _bags_first(value)[:, 0]
    return all(map(_is_numeric, bags)) and any(math.prod(bag.shape) > 1 for bag in bags)


def _bags_first(cells: NDArray[Any]) -> NDArray[Any]:
    """Turn a cell array so that its first column holds the bags, and any others their labels."""

    def n_matrices(line: NDArray[Any]) -> int:
        return sum(_is_numeric(cell) and math.prod(cell.shape) > 1 for cell in line)

    return cells if n_matrices(cells[:, 0]) >= n_matrices(cells[0]) else cells.T


def _is_numeric(value: Any) -> bool:
    return hasattr(value, "dtype") and value.dtype.kind in "biuf" and value.ndim == 2


def _dense(value: Any) -> NDArray[Any]:
    if hasattr(value, "toarray"):
        check_memory(8 * math.prod(value.shape), f"A sparse matrix of shape {value.shape}")
        return value.toarray()
    return np.asarray(value)


def _texts(value: Any) -> list[str]:
    """Spell a vector of numbers, a char matrix or a cell array of either."""
    array = _dense(value).ravel()
    if array.dtype.kind == "O":
        return [next(iter(_texts(cell)), "") for cell in array]
    if array.dtype.kind == "b":
        array = array.astype(int)
    return [cell_text(item).strip() for item in array.tolist()]


def _coded(value: Any) -> Coded:
    return Coded.from_cells(pl.Series(_texts(value), dtype=pl.String), verbatim=True)


def _is_named(variable: str, candidates: Sequence[str], as_ending: bool = False) -> bool:
    key = name_key(variable.rpartition(".")[2])
    return key in candidates or (
        as_ending and key.endswith(tuple(c for c in candidates if c != "y"))
    )


def _named(variables: Any, candidates: Sequence[str]) -> list[str]:
    """List the variables that have one of the candidate names, the most preferred first."""
    return [key for candidate in candidates for key in variables if _is_named(key, [candidate])]
