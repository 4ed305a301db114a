import numpy as np
import pandas as pd
import pytest

from bagwise._arrays import labels


@pytest.mark.parametrize(
    ("given", "requested", "expected"),
    [
        (np.array(["a", "b"]), None, np.array(["a", "b", "novel"])),
        (np.array(["a", "b"], object), None, np.array(["a", "b", "novel"], object)),
        (np.array([1, 2], np.uint8), None, np.array([1, 2, -1])),
        (np.array([1, 2], np.int8), None, np.array([1, 2, -1], np.int8)),
        (np.array([1, 2], np.int8), 999, np.array([1, 2, 999])),
        (np.array([-128, -1], np.int8), None, np.array([-128, -1, -129])),
        (np.array([-1, 1]), None, np.array([-1, 1, -2])),
        (np.array([False, True]), None, np.array([0, 1, -1])),
        (np.array([1.0, 2.0]), None, np.array([1.0, 2.0, -1.0])),
        (np.array([1, 2]), "new", np.array([1, 2, "new"], object)),
    ],
)
def test_the_marker_survives_in_every_label_type(given, requested, expected):
    classes, codes = labels.encode_classes(given)
    marker = labels.choose_novel_label(classes, requested)
    decoded = labels.decode_predictions(classes, np.append(codes, labels.NOVEL), marker)
    np.testing.assert_array_equal(decoded, expected, strict=True)


@pytest.mark.parametrize(
    "y",
    [
        ["a", None],
        ["a", float("nan")],
        ["a", " "],
        [1.0, np.nan],
        pd.Series(["a", None], dtype="string"),
        pd.Series([1, None], dtype="Int64"),
        pd.Categorical(["a", None]),
    ],
)
def test_missing_labels_are_recognised(y):
    assert labels.is_missing(labels.as_labels(y, 2)).tolist() == [False, True]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: labels.choose_novel_label(np.array(["novel", "x"])), "novel_label"),
        (lambda: labels.choose_novel_label(np.array(["Novel", "x"])), "named 'Novel'"),
        (lambda: labels.encode_classes(np.array([0.5, 1.0])), "measurement"),
        (lambda: labels.encode_classes(np.array([1, "a"], object)), "all text or all numbers"),
        (lambda: labels.as_labels(np.eye(2), 2), "one label per bag"),
        (lambda: labels.encode_pu_labels(np.array([1, 2])), "found 1, 2"),
        (lambda: labels.encode_pu_labels(np.array([1, 1])), "no unlabelled"),
    ],
)
def test_bad_labels_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("marks", [["1", "0"], ["1", ""], ["TRUE", "False"], ["1", "-1"]])
def test_marks_read_from_a_text_file_are_understood(marks):
    assert labels.encode_pu_labels(np.array(marks))[1].tolist() == [True, False]


def test_spellings_of_one_label_share_a_key():
    keys = [labels.spelling_key(text) for text in (" Big Cat", "bigcat", "1.0", "1", "1.05", "01")]
    assert keys == ["bigcat", "bigcat", "1", "1", "1.05", "01"]
