"""SAS, SPSS and Stata files. Their own missing codes (.a, user-missing ranges) are missing."""

import io
from collections.abc import Callable
from typing import Any

import pandas as pd
import pyreadstat

from glmmkit.data.formats.value_labels import apply_labels
from glmmkit.data.source import Source


def read_spss(source: Source) -> pd.DataFrame:
    return _read(pyreadstat.read_sav, source)


def read_stata(source: Source) -> pd.DataFrame:
    if source.raw.startswith(b"<") and not source.raw.rstrip().endswith(b"</stata_dta>"):
        raise source.error("the file is truncated")  # the labels come last
    return _read(pyreadstat.read_dta, source)


def read_xpt(source: Source) -> pd.DataFrame:
    if len(source.raw) % 80:  # the format has no count of rows, only 80-byte records
        raise source.error("the file is truncated")
    if source.raw.count(b"HEADER RECORD*******MEMB") > 1:
        raise source.error("it holds several data sets; export each to a file of its own")
    return _read(pyreadstat.read_xport, source)


def read_sas(source: Source) -> pd.DataFrame:
    """SAS keeps value labels in a catalog: NAME.sas7bcat or formats.sas7bcat, beside the data."""
    if source.path is not None:
        for stem in (source.path.stem, "formats"):
            if (path := source.path.with_name(f"{stem}.sas7bcat")).is_file():
                stream = io.BytesIO(path.read_bytes())
                _, catalog = pyreadstat.read_sas7bcat(stream, encoding=source.encoding)
                return _read(pyreadstat.read_sas7bdat, source, catalog.value_labels)
    return _read(pyreadstat.read_sas7bdat, source)


def _read(
    reader: Callable[..., Any], source: Source, catalog: dict[str, Any] | None = None
) -> pd.DataFrame:
    try:
        frame, about = reader(io.BytesIO(source.raw), encoding=source.encoding)
    except UnicodeDecodeError:
        raise source.error("its text is not in the expected encoding; give --encoding") from None
    label_sets = catalog or about.value_labels
    for name, label_set in about.variable_to_label.items():
        if labels := label_sets.get(label_set):
            frame[name] = apply_labels(frame[name], labels, name, source)
    return frame
