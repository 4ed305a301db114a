"""The command that a page tells its reader to run next, with the options of the present one."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bagwise.cli.data_options import DataOptions
from bagwise.cli.flags import flag_of, with_flags

if TYPE_CHECKING:
    from bagwise.io.contents import Contents
    from bagwise.report.next_step import NextStep


def update_step(
    model_file: Path, data: Path, data_options: DataOptions, remove_shift: bool
) -> "NextStep":
    """Teach the model the bags that were labelled in the page, moved as they were shown."""
    model = _word(model_file)
    command = ["bagwise", "update", model, _word(data), "-o", model]
    command += ["--remove-shift"] * remove_shift
    return replace(_step(command, data, data_options), scope=str(model_file.resolve()))


def find_step(
    data: Path,
    data_options: DataOptions,
    contents: "Contents",
    positive: str,
    negative: str | None = None,
    **options: Any,
) -> "NextStep":
    """Search again with the hits and rejections. `options` are the further flags to repeat."""
    verdicts = positive, negative or f"not {positive}"
    options = {"positive": verdicts[0], "negative": verdicts[1]} | options
    command = ["bagwise", "find", _word(data), *_flags(options)]
    split = contents.split if "labels" in data_options.reading else None
    step = _step(command, data, data_options, has_split=split is not None)
    scope = f"{data.resolve()}\n{positive}"
    known: dict[str, Any] = {"bags": contents.bags, "labels": contents.y, "split": split}
    return replace(step, verdicts=verdicts, scope=scope, **known)


def _step(
    command: list[str], data: Path, data_options: DataOptions, has_split: bool = False
) -> "NextStep":
    """Read DATA as it was read now, but with the page's table in place of any others."""
    from bagwise.io.table_files import TABLE_SUFFIXES, WORKBOOK_SUFFIXES
    from bagwise.report.next_step import NextStep
    from bagwise.tables.column_names import is_answer

    options, suffix = data_options.reading | data_options.encoder, data.suffix.lower()
    had_table, label_column = bool(options.pop("labels", 0)), options.pop("label_column", [""])[0]
    ignored, in_either = [*options.get("ignore_columns", ())], []
    if had_table:
        dropped = ["labels_sheet", "labels_encoding", "group_column", "site_column", "split_column"]
        dropped += ["sheet"] * (suffix not in WORKBOOK_SUFFIXES) + ["subset"] * (not has_split)
        options = {name: value for name, value in options.items() if name not in dropped}
        ignored = [name for name in ignored if not is_answer(name)]
        # These may have been the old table's, and a column that is nowhere would be refused.
        in_either = [name for name in ignored if not name.isdecimal()]
    elif label_column and suffix in TABLE_SUFFIXES and not is_answer(label_column):
        ignored.append(label_column)
    options["ignore_columns"] = ignored
    if "encoding" in options:
        options["labels_encoding"] = "utf-8"
    return NextStep(
        [*command, *_flags(options)],
        with_groups=had_table,
        empty_columns=in_either,
        reading=data_options.reading,
        wording=with_flags,
    )


def _flags(options: dict[str, Any]) -> list[str]:
    words = []
    for name, given in options.items():
        flag = "--set" if name == "settings" else flag_of(name)
        for value in given if isinstance(given, list | tuple) else [given]:
            if isinstance(value, bool):
                words.append(flag if value else flag.replace("--", "--no-"))
            elif value is not None:
                words += [flag, str(value)]
    return words


def _word(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)
